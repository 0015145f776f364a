"""Where the frames to come want the hidden nodes to go.

One frame says little about one step of the noise; the next ten say much more. So a pilot run of
the filter gives a path to linearise about, and a backward pass gathers all later frames into
λ[t], the slope of log p(later frames | H[t]) at the smoothed state.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from diffnet.kernels import Filtered, Filtering
from diffnet.kernels.arguments import by_sequence
from seqbatch import frame_mask

_DOUBLINGS = 4  # λ looks 2⁴ steps ahead


def slopes(f: Filtering, pilot: Filtered) -> Tensor:
    """λ as `(M, S + 1, H)`, by the Bryson-Frazier smoother on the pilot's moments.

    λ[t] = (I + C P)⁻¹ (c + Fᵀ λ[t + 1]), where c and −C are the slope and curvature of the step's
    log-weight, F is the step's Jacobian and P the covariance of the particles.
    """
    sequences, steps, _, hidden = f.push.shape
    decay, gain, _, reach = f.steps[..., None, None].unbind(2)
    recurrent, curvature = (by_sequence(m, sequences)[:, None] for m in (f.recurrent, f.curvature))
    h, weights = pilot.states[:, :-1], pilot.log_weights[:, :-1, :, None].exp()
    z, offsets = h.sigmoid(), h - weights.mT @ h
    steepness, identity = weights.mT @ (z * (1 - z)), torch.eye(hidden, device=h.device)

    precision = reach**2 * curvature
    slope = (steepness * (f.evidence[:, :, None] - weights.mT @ z @ precision)).mT
    jacobian = decay * identity + gain * recurrent * steepness
    covariance = (weights * offsets).mT @ offsets
    system = identity + (steepness.mT * precision * steepness) @ covariance
    solved = torch.linalg.solve_ex(system, torch.cat([slope, jacobian.mT], -1)).result
    value, carry = (solved * frame_mask(f.counts, steps)[..., None, None]).split([1, hidden], -1)

    # The recursion is linear, so each pass doubles the steps that it has taken in.
    for reached in (1 << k for k in range(_DOUBLINGS) if 1 << k < steps):
        later = pad(torch.cat([value, carry], -1)[:, reached:], (0, 0, 0, 0, 0, reached))
        more, carry = (carry @ later).split([1, hidden], -1)
        value = value + more
    # Where the particles are far apart, a slope is a poor summary and would overshoot. So it is
    # shrunk until λ·H varies by less than 1 among them.
    value = value * (1 + value.mT @ covariance @ value).rsqrt()
    return pad(value[:, 1:, :, 0], (0, 0, 1, 1))  # no tilt at the start, and none at the end
