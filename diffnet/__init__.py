"""Diffusion networks: stochastic differential equations as models of continuous sequences."""

from diffnet.bank import NetworkBank
from diffnet.dynamics import Sample
from diffnet.em import em_round, fit_em
from diffnet.initial import FixedStart
from diffnet.network import DiffusionNetwork, WeightedPaths
from diffnet.statistics import Batch

__all__ = [
    "Batch",
    "DiffusionNetwork",
    "FixedStart",
    "NetworkBank",
    "Sample",
    "WeightedPaths",
    "em_round",
    "fit_em",
]
