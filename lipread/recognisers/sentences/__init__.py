"""Connected words, by the MLP/HMM hybrid (Bregler and Omohundro, sections 4.4 and 4.5)."""

from lipread.recognisers.sentences.recogniser import Sentences

__all__ = ["Sentences"]
