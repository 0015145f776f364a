"""Fitting: Baum-Welch and its start, realignment for a hybrid, and L-BFGS for the rest."""
