"""The Kalman filter and the Rauch-Tung-Striebel smoother, for a `Diffusion` with a linear drift."""

from typing import NamedTuple

import torch
from torch.distributions import MultivariateNormal


class Exact(NamedTuple):
    log_prob: torch.Tensor
    filtered: tuple  # means and deviations, (frames, nodes)
    smoothed: tuple


def kalman(model, x, times, missing):
    """One sequence. The model learns its start, and has one leak and unit hidden dispersion."""
    n, eye = model.hidden, torch.eye(model.hidden + model.observed).double()
    inner, first = model.hidden_start, model.observed_start
    coupling = torch.zeros(n, model.observed).double() if inner.coupling is None else inner.coupling
    mixing = eye + torch.nn.functional.pad(coupling, (n, 0, 0, model.observed))
    mean = mixing @ torch.cat([inner.mean, first.mean])
    covariance = mixing * torch.cat([inner.log_scale, first.log_scale]).mul(2).exp() @ mixing.T
    variances = torch.cat([torch.ones(n).double(), model.dispersion**2])

    log_prob, predicted, filtered, maps = 0, [], [], []
    for t in range(len(x)):
        if t:
            dt, leak = times[t] - times[t - 1], model.leak
            decay = torch.exp(-leak * dt)
            gain, scale = ((1 - decay) / leak, (1 - decay**2) / (2 * leak)) if leak else (dt, dt)
            maps.append(decay * eye + gain * model.drift.weight)
            mean = maps[-1] @ mean + gain * model.drift.bias
            covariance = maps[-1] @ covariance @ maps[-1].T + (scale * variances).diag()
        predicted.append((mean, covariance))
        if len(seen := eye[n:][~missing[t]]):
            value, spread = x[t][~missing[t]], seen @ covariance @ seen.T
            log_prob = log_prob + MultivariateNormal(seen @ mean, spread).log_prob(value)
            gain = covariance @ seen.T @ spread.inverse()
            mean, covariance = (
                mean + gain @ (value - seen @ mean),
                covariance - gain @ seen @ covariance,
            )
        filtered.append((mean, covariance))

    smoothed = [filtered[-1]]
    for t in reversed(range(len(x) - 1)):
        (mean, covariance), (ahead, doubt) = filtered[t], predicted[t + 1]
        back = covariance @ maps[t].T @ doubt.inverse()
        later, later_doubt = smoothed[0]
        smoothed.insert(
            0, (mean + back @ (later - ahead), covariance + back @ (later_doubt - doubt) @ back.T)
        )

    def moments(laws):
        means, covariances = (torch.stack(parts).detach() for parts in zip(*laws, strict=True))
        return means, covariances.diagonal(dim1=1, dim2=2).clamp(min=0).sqrt()

    return Exact(log_prob, moments(filtered), moments(smoothed))
