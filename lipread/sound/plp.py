"""RASTA-PLP, the second paper's acoustic front end (section 4.4), one stage a method."""

import math

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import pad

from seqbatch.precision import without_autocast

FRAME_RATE = 100
WINDOW_SECONDS = 0.025
_TOP = 8000  # Hz: above it there is little speech, and every higher rate gives the same bands
_FULL_SCALE = 32768
_POLE = 0.94
_COMPRESSION, _LIFTER = 0.33, 0.6

Samples = Float[Tensor, "*batch samples"]
Bins = Float[Tensor, "*batch frames bins"]
Bands = Float[Tensor, "*batch frames bands"]
Coefficients = Float[Tensor, "*batch frames coefficients"]


class RastaPLP(nn.Module):
    """Samples from −1 to 1, `(..., samples)`, to cepstra, `(..., frames, order + 1)`.

    Frame i covers 25 ms from i / 100 s. No frame depends on later ones, so the padding of a batch
    changes nothing in the first `frames(length)` of them. With `rasta=False` it is plain PLP.

    >>> RastaPLP(rate=16_000)(torch.randn(2, 16_000)).shape
    torch.Size([2, 98, 9])
    """

    window: Tensor
    filters: Tensor
    sensitivity: Tensor
    cosines: Tensor

    def __init__(self, rate: int, order: int = 8, rasta: bool = True) -> None:
        super().__init__()
        if rate < 4000:
            raise ValueError(f"rate must be at least 4000 samples a second, not {rate}")
        top = float(bark(torch.tensor(min(rate / 2, _TOP))))
        centres = torch.linspace(0, top, math.ceil(top) + 1, dtype=torch.float64)
        if not 1 <= order < len(centres):
            raise ValueError(f"order must be from 1 to {len(centres) - 1}, not {order}")
        self.rate, self.order, self.rasta = rate, order, rasta
        window = torch.hann_window(round(WINDOW_SECONDS * rate), False, dtype=torch.float64)
        self.size = 1 << (len(window) - 1).bit_length()
        # As in the references, the bins leave out the Nyquist frequency but are spread up to it.
        hertz = torch.linspace(0, rate / 2, self.size // 2, dtype=torch.float64)
        constants = {
            "window": window * _FULL_SCALE,
            "filters": _critical_bands(bark(hertz)[:, None] - centres),
            "sensitivity": _equal_loudness(600 * (centres / 6).sinh()),
            "cosines": _inverse_transform(len(centres), order),
        }
        for name, constant in constants.items():
            self.register_buffer(name, constant.float(), persistent=False)

    def frames(self, samples: int) -> int:
        """A sound shorter than the window has one frame."""
        return max(samples - len(self.window), 0) * FRAME_RATE // self.rate + 1

    def forward(self, samples: Samples) -> Coefficients:
        # Powers overflow half precision, and the recursions need more digits than it has.
        with without_autocast(samples.device):
            bands = self.bands(self.power(samples))
            if self.rasta:
                bands = rasta_filter(bands.log()).exp()
            return cepstra(*self.predictor(self.loudness(bands)))

    def power(self, samples: Samples) -> Bins:
        """The power spectrum, above a floor of about one 16-bit step that keeps silence finite."""
        length, count = len(self.window), self.frames(samples.shape[-1])
        samples = pad(samples, (0, max(length - samples.shape[-1], 0)))
        frames = samples.unfold(-1, length, 1)
        if self.rate % FRAME_RATE:  # as at 22,050 Hz, where a step is no whole number of samples
            frames = frames[..., torch.arange(count) * self.rate // FRAME_RATE, :]
        else:
            frames = frames[..., :: self.rate // FRAME_RATE, :]
        if not frames.numel():  # an empty batch, which the transform refuses
            return pad(frames, (0, self.size // 2 - length))
        spectrum = torch.fft.rfft(frames * self.window, self.size)[..., :-1]
        return torch.addcmul(spectrum.real.square() + length, spectrum.imag, spectrum.imag)

    def bands(self, power: Bins) -> Bands:
        """The power in critical bands, about one Bark apart."""
        return power @ self.filters.to(power)

    def loudness(self, bands: Bands) -> Bands:
        """Weighted as the ear is, then compressed. The outermost bands copy their neighbours."""
        inner = (bands * self.sensitivity)[..., 1:-1] ** _COMPRESSION
        return torch.cat([inner[..., :1], inner, inner[..., -1:]], -1)

    def predictor(self, loudness: Bands) -> tuple[Coefficients, Float[Tensor, "*batch frames"]]:
        """The all-pole model e / |A|² of that spectrum: A's coefficients from 1 on, and e."""
        lags = (loudness @ self.cosines.to(loudness)).movedim(-1, 0).contiguous()
        a, error = torch.ones_like(lags[:1]), lags[0]
        for n in range(1, self.order + 1):  # Levinson and Durbin's recursion
            reflection = -(a * lags[1 : n + 1].flip(0)).sum(0) / error
            a = torch.cat([a, torch.zeros_like(a[:1])])
            a, error = a + reflection * a.flip(0), error * (1 - reflection.square())
        return a.movedim(0, -1), error


def bark(hertz: Tensor) -> Tensor:
    return 6 * (hertz / 600).asinh()


def rasta_filter(log_bands: Bands) -> Bands:
    """y[t] = 0.94 y[t−1] + (2 x[t] + x[t−1] − x[t−3] − 2 x[t−4]) / 10, and 0 until t = 4.

    A fixed channel adds a constant to each log band, and this filter passes no constant.
    """
    x = log_bands
    y = torch.zeros_like(x)
    y[..., 4:, :] = 0.2 * (x[..., 4:, :] - x[..., :-4, :]) + 0.1 * (
        x[..., 3:-1, :] - x[..., 1:-3, :]
    )
    # Each pass doubles how far back the sum reaches, until the pole has forgotten what lies there.
    reach = 1
    while reach < x.shape[-2] and _POLE**reach > torch.finfo(x.dtype).eps:
        y = y.add(pad(y[..., :-reach, :], (0, 0, reach, 0)), alpha=_POLE**reach)
        reach *= 2
    return y


def cepstra(a: Coefficients, error: Float[Tensor, "*batch frames"]) -> Coefficients:
    """c₀ = log e and cₙ = −aₙ − Σₖ (k / n) cₖ aₙ₋ₖ; then each cₙ is raised by n^0.6."""
    poles, c = a.movedim(-1, 0), [error.log()]
    for n in range(1, len(poles)):
        c.append(-poles[n] - sum(k / n * c[k] * poles[n - k] for k in range(1, n)))
    return torch.stack([max(n, 1) ** _LIFTER * value for n, value in enumerate(c)], -1)


def _critical_bands(barks: Tensor) -> Tensor:
    """Flat for half a Bark on either side, then falling 10 dB a Bark below and 25 above."""
    # Far skirts stop at 10⁻³⁰: subnormal numbers are slow.
    return 10 ** torch.minimum(barks + 0.5, -2.5 * (barks - 0.5)).clamp(-30, 0)


def _equal_loudness(hertz: Tensor) -> Tensor:
    squared = hertz.square()
    return (squared / (squared + 1.6e5)).square() * (squared + 1.44e6) / (squared + 9.61e6)


def _inverse_transform(bands: int, order: int) -> Tensor:
    """The matrix from a power spectrum to its first autocorrelations."""
    return torch.fft.irfft(torch.eye(bands, dtype=torch.float64))[:, : order + 1]
