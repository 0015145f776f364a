"""Frames on their way to an emission."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from hmm.arguments import broadcast_models
from hmm.words.networks import Networks
from seqbatch import check_finite, check_lengths, frame_mask
from seqbatch.checks import check_optional_tensors, check_tensor, converted


class Observations(NamedTuple):
    """Checked sequences. Padding and missing values repeat the last value that was seen.

    An emission that looks at neighbouring frames then treats each sequence as it would alone.
    """

    x: Tensor  # (..., batch, frames, features)
    lengths: Tensor  # (..., batch)
    seen: Tensor  # (..., batch, frames): neither padding nor missing
    rows: Tensor  # (..., batch): where each sequence stood in what the caller gave
    networks: Networks | None = None  # one for each sequence, if they have transcripts
    missing: Tensor | None = None  # like x, if single features are marked

    @property
    def states(self) -> Tensor | None:
        """The emission state of each node of each sequence's network."""
        return None if self.networks is None else self.networks.states

    def states_along(self, paths: Tensor) -> Tensor:
        """The emission states of paths through the sequences' chains, shaped like `seen`."""
        nodes = paths.view(self.seen.shape).clamp(min=0)
        return nodes if self.states is None else self.states.gather(1, nodes)

    def by_gaussians(self, frames: Tensor) -> Tensor:
        """Join the sequences in `(..., batch, frames, n)`, unless each has its own states."""
        return frames.flatten(-3, -2) if self.states is None else frames

    def refuse_impossible(self, scores: Tensor, kind: str = "") -> None:
        for place in (scores.view(self.lengths.shape) == -math.inf).nonzero()[:1].tolist():
            raise ValueError(
                f"sequence {int(self.rows.expand_as(self.lengths)[*place])} has no legal path"
                f"{kind} through its {int(self.lengths[*place])} frames"
            )

    def detached(self) -> "Observations":
        return self._replace(x=self.x.detach())

    def to(self, device: torch.device | str) -> "Observations":
        """For a batch with no transcripts."""
        moved = self.with_frames(lambda frames: frames.to(device))
        return moved._replace(lengths=self.lengths.to(device), rows=self.rows.to(device))

    def part(self, rows: Tensor) -> "Observations":
        """Some of the sequences, without the padding that all of them share."""
        lengths = self.lengths[..., rows]
        longest = max(1, int(lengths.max()))
        part = self.with_frames(lambda frames: frames[..., :longest, :][..., rows, :, :])
        return part._replace(lengths=lengths, rows=self.rows[..., rows])

    def with_frames(self, change: Callable[[Tensor], Tensor]) -> "Observations":
        """Apply a function of `(..., batch, frames, n)` to all that is given for each frame."""
        seen, missing = change(self.seen[..., None])[..., 0], self.missing
        missing = None if missing is None else change(missing)
        return self._replace(x=change(self.x), seen=seen, missing=missing)


def as_observations(
    x: Tensor, lengths: Tensor | None, missing: Tensor | None = None
) -> Observations:
    check_features(x)
    check_optional_tensors(missing=missing)
    batch, frames, _ = x.shape[-3:]
    whole = lengths is None and missing is None
    if lengths is None:
        lengths = torch.full((batch,), frames, device=x.device)
    else:
        lengths = converted(lengths, "lengths", device=x.device)
        check_lengths(lengths, batch, frames)
    models = broadcast_models(x.shape[:-3], lengths.shape[:-1])
    x, lengths = x.expand(*models, -1, -1, -1), lengths.long().expand(*models, -1)
    seen = frame_mask(lengths, frames)
    observed, single = seen[..., None], missing is not None and missing.shape == x.shape
    if missing is not None:
        if missing.dtype != torch.bool or not (single or missing.shape == seen.shape):
            raise ValueError(
                f"missing must be True or False for each frame, {tuple(seen.shape)}, "
                f"or for each value, {tuple(x.shape)}"
            )
        observed = observed & ~(missing if single else missing[..., None]).to(x.device)
        seen = observed.any(-1)
    if not whole and seen.numel():
        x = _repeat_last_seen(x, observed)
    check_finite(x)
    rows = torch.arange(batch, device=x.device)
    return Observations(x, lengths, seen, rows, missing=~observed if single else None)


def check_features(x: Tensor, features: int | None = None) -> None:
    check_tensor(x, "x")
    if x.ndim < 3 or not x.is_floating_point():
        raise ValueError(
            f"x must be a float tensor (batch, frames, features), not {x.dtype} {tuple(x.shape)}; "
            "seqbatch.pad makes one from a list of tensors"
        )
    if features is not None and x.shape[-1] != features:
        raise ValueError(f"x has {x.shape[-1]} features, but the model takes {features}")


def _repeat_last_seen(x: Tensor, seen: Tensor) -> Tensor:
    """`seen` is like `x`, or has one column for all the features."""
    count = x.shape[:-1].numel()
    places = torch.arange(count, device=x.device).view(*x.shape[:-1], 1)
    latest = torch.where(seen, places, -1).cummax(-2).values
    # Before the first seen frame, repeat that one; where there is none, any sequence's. A zero
    # may be far from the data, or outside what the emission can score.
    first = torch.where(seen, places, count).amin(-2, keepdim=True)
    chosen = latest.where(latest >= 0, first.where(first < count, first.flatten(0, -2).amin(0)))
    rows, flat = chosen.flatten(0, -2).clamp(max=count - 1), x.flatten(0, -2)
    flat = flat.index_select(0, rows[:, 0]) if rows.shape[1] == 1 else flat.gather(0, rows)
    return flat.view(x.shape).masked_fill_(chosen == count, 0)
