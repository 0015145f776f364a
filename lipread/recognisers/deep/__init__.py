"""Word models that learn from a mouth's pixels, beside a model of its designed features."""

from lipread.recognisers.deep.recogniser import DeepHMMs, DeepNetworks

__all__ = ["DeepHMMs", "DeepNetworks"]
