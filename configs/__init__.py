"""Hydra's configuration groups, installed as `lipread.configs`."""
