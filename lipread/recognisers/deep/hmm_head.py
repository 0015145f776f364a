"""Hidden Markov models behind the encoder, for comparison with the diffusion networks."""

import torch
from torch import Tensor, nn

import hmm


class HMMClassifier(nn.Module):
    """A left-right model for each class. Its states are Gaussians of unit variance."""

    def __init__(self, encoder: nn.Module, classes: int, observed: int, states: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.means = nn.Parameter(0.1 * torch.randn(classes, states, observed))
        self.moves = nn.Parameter(torch.zeros(classes, states, states))
        jumps = torch.arange(states) - torch.arange(states)[:, None]
        self.allowed = nn.Buffer((jumps >= 0) & (jumps <= 2), persistent=False)

    def forward(self, x: Tensor, *_: None, **__: object) -> Tensor:
        """Logits, as `DeepClassifier` gives them for sequences of one length."""
        x = self.encoder(x).float()
        with torch.autocast(x.device.type, enabled=False):
            # The terms that all states share are left out.
            scores = x @ self.means.mT[:, None] - self.means.square().sum(-1)[:, None, None] / 2
            transition = self.moves.where(self.allowed, -torch.inf).log_softmax(-1)
            return hmm.log_likelihood(transition[:, 0], transition, scores).T / x.shape[1]
