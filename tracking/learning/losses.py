"""What each network is trained to minimise.

A batch has its true pictures first, and `truth` holds points for those alone.
"""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, pad

from tracking.faces import STRIDE, centre_of, size_of
from tracking.warping import pixel_grid

_RIGHT_ENOUGH = 0.1  # the error, in mouth widths, at which confidence should be one half
_NEAR_ENOUGH = 0.35  # the same for a face's points, as a share of its size
# Most pictures in a batch are true. Adding their log odds keeps that bias out of the network.
_LIP_ODDS = 1.3
_OWN, _OTHERS = 0.7, 1.4  # strides from a face's centre: a window must see it, or must not


def lip_loss(found: Tensor, log_odds: Tensor, truth: Tensor) -> Tensor:
    errors = found[: len(truth)] - truth
    right = torch.sigmoid(7 * (1 - errors.detach().norm(dim=-1).mean(-1) / _RIGHT_ENOUGH))
    wanted = pad(right, (0, len(found) - len(truth)))
    cross_entropy = binary_cross_entropy_with_logits(log_odds + _LIP_ODDS, wanted)
    # Heights count double: they carry most of what the lips say.
    return errors[..., 0].abs().mean() + 2 * errors[..., 1].abs().mean() + 0.08 * cross_entropy


def face_loss(found: Tensor, log_odds: Tensor, truth: Tensor) -> Tensor:
    windows = 1.5 * STRIDE * pixel_grid(3, 3).to(truth)
    faces = truth[:, None, None] - windows[:, :, None]
    distance = centre_of(faces).abs().amax(-1) / STRIDE
    errors = (found[: len(truth)] - faces).norm(dim=-1).mean(-1) / size_of(faces)

    right = (distance < _OWN) * torch.sigmoid(7 * (1 - errors.detach() / _NEAR_ENOUGH))
    judged = (distance < _OWN) | (distance > _OTHERS)
    false = (0, 0, 0, 0, 0, len(found) - len(truth))
    wanted, weights = pad(right, false), pad(judged.float(), false, value=1)
    cross_entropy = binary_cross_entropy_with_logits(log_odds, wanted, weights)
    return errors[distance < _OTHERS].mean() + cross_entropy
