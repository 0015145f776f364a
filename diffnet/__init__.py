"""Diffusion networks: stochastic differential equations as models of continuous sequences."""

from diffnet.bank import NetworkBank
from diffnet.clock import clock_bank
from diffnet.dynamics import Diffusion
from diffnet.em import em_round, fit_em
from diffnet.initial import FixedStart
from diffnet.network import DiffusionNetwork, WeightedPaths
from diffnet.particle_filter import ParticleFilter
from diffnet.particles.history import Belief
from diffnet.particles.online import OnlineFilter
from diffnet.process import Sample
from diffnet.statistics import Batch

__all__ = [
    "Batch",
    "Belief",
    "Diffusion",
    "DiffusionNetwork",
    "FixedStart",
    "NetworkBank",
    "OnlineFilter",
    "ParticleFilter",
    "Sample",
    "WeightedPaths",
    "clock_bank",
    "em_round",
    "fit_em",
]
