"""Hydra jobs, protocols, folds, runs and sweeps."""
