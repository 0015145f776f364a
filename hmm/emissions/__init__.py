"""Modules that score frames against states."""
