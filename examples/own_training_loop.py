"""A diffusion network inside your own training loop, behind a front end that learns with it.

The data are synthetic: noisy circles that turn one way or the other, seen through a random mixing.
"""

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from diffnet import DiffusionNetwork

FRAMES, RAW, FEATURES = 30, 12, 3


def circles(count: int, mixing: Tensor) -> TensorDataset:
    labels, lengths = torch.randint(2, (count,)), torch.randint(15, FRAMES + 1, (count,))
    angles = 6.3 * torch.rand(count, 1) + 0.25 * (2 * labels[:, None] - 1) * torch.arange(FRAMES)
    x = torch.stack([angles.cos(), angles.sin()], -1) @ mixing
    return TensorDataset(x + 0.3 * torch.randn_like(x), lengths, labels)


class Classifier(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.front_end = nn.Linear(RAW, FEATURES)
        self.networks = DiffusionNetwork(FEATURES, hidden=2, batch_shape=(classes,))

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        """One score for each sequence and class. The gradient reaches the front end too."""
        return self.networks.log_prob(self.front_end(x), lengths).T


def main() -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    mixing, model = torch.randn(2, RAW), Classifier(classes=2).to(device)
    loader = DataLoader(circles(256, mixing), batch_size=32, shuffle=True)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.03)
    for epoch in range(1, 6):
        for x, lengths, labels in loader:
            # Train on the posterior. On the density alone, the front end would learn a constant.
            loss = nn.functional.cross_entropy(model(x.to(device), lengths), labels.to(device))
            loss = loss - model.networks.log_prior(1e-3).sum()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        print(f"epoch {epoch}: loss {loss.item():.3f}")

    x, lengths, labels = circles(500, mixing).tensors
    with torch.no_grad():
        answers = model(x.to(device), lengths).argmax(1).cpu()
    print(f"accuracy on new sequences: {(answers == labels).float().mean():.1%}")


if __name__ == "__main__":
    main()
