"""Hidden Markov models as torch modules, over one engine with fused kernels."""

from hmm.emissions.hybrid import Hybrid
from hmm.emissions.mixture import GaussianMixture
from hmm.inference import (
    BestPath,
    Filtered,
    Smoothed,
    forward_backward,
    forward_filter,
    log_likelihood,
    sample_paths,
    viterbi,
)
from hmm.model import HMM
from hmm.topology import Topology, fully_connected, left_right
from hmm.words.lexicon import Grammar, Lexicon, slot_grammar, word_loop
from hmm.words.models import Sentence, WordModels

__all__ = [
    "HMM",
    "BestPath",
    "Filtered",
    "GaussianMixture",
    "Grammar",
    "Hybrid",
    "Lexicon",
    "Sentence",
    "Smoothed",
    "Topology",
    "WordModels",
    "forward_backward",
    "forward_filter",
    "fully_connected",
    "left_right",
    "log_likelihood",
    "sample_paths",
    "slot_grammar",
    "viterbi",
    "word_loop",
]
