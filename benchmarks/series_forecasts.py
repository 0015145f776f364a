"""The forecaster beside a VAR(8), and the imputer beside linear interpolation.

    python -m benchmarks.series_forecasts FOLDER

FOLDER holds BasicMotions' and ItalyPowerDemand's .ts files, and Lynx.csv. Errors are root mean
squares, in the training data's deviations.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from benchmarks.measure import print_table
from benchmarks.series import read_ts
from diffnet import DiffusionNetwork, ParticleFilter, fit_em
from diffnet.estimators import DiffusionForecaster, DiffusionImputer, Interval
from seqbatch import pad

LAGS, GAP = 8, 5


def tasks(folder: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray, range, int]]:
    """Training and test series, the frames from which to forecast, and how far."""
    splits = [read_ts(folder / f"BasicMotions_{split}.ts") for split in ("TRAIN", "TEST")]
    yield "Walking", *(np.array(x)[y == "Walking"] for x, y in splits), range(20, 91, 10), 10
    lynx = np.loadtxt(folder / "Lynx.csv", delimiter=",", skiprows=1)[None, :, 1:]
    yield "Lynx", lynx[:, :80], lynx, range(80, 109), 5
    days = [read_ts(folder / f"ItalyPowerDemand_{split}.ts")[0] for split in ("TRAIN", "TEST")]
    yield "ItalyPowerDemand", np.array(days[0]), np.array(days[1][:200]), range(8, 17, 4), 8


def var_forecasts(train: np.ndarray, histories: list[np.ndarray], ahead: int) -> np.ndarray:
    inputs = [np.r_[1, x[t - LAGS : t].ravel()] for x in train for t in range(LAGS, len(x))]
    weights = np.linalg.lstsq(np.array(inputs), np.concatenate(train[:, LAGS:]))[0]
    x = np.array([history[-LAGS:] for history in histories])
    for _ in range(ahead):
        following = weights[0] + x[:, -LAGS:].reshape(len(x), -1) @ weights[1:]
        x = np.concatenate([x, following[:, None]], 1)
    return x[:, LAGS:]


def network_forecasts(train: np.ndarray, histories: list[np.ndarray], ahead: int) -> np.ndarray:
    """By docs/diffusion-networks.md's example of `fit_em`."""
    torch.manual_seed(0)
    options = {"dt": 1.0, "leak": 0.5, "hidden_dispersion": 0.3 * torch.eye(8)}
    net = DiffusionNetwork(train.shape[2], 8, learn_dispersion=True, **options)
    fit_em(net, torch.tensor(train), prior=0.1, rounds=20, resample=True)
    future = ParticleFilter(net, 40).forecast(*pad([*map(torch.tensor, histories)]), ahead=ahead)
    return future.mean[..., 8:].numpy()


def interpolated(x: np.ndarray) -> np.ndarray:
    frames = np.arange(len(x))
    return np.array([np.interp(frames, frames[~np.isnan(c)], c[~np.isnan(c)]) for c in x.T]).T


def figures(truth: np.ndarray, ours: np.ndarray, peer: np.ndarray, bounds: Interval) -> list[float]:
    errors = [float(np.sqrt(np.mean((guess - truth) ** 2))) for guess in (ours, peer)]
    covered = (bounds.lower <= truth) & (truth <= bounds.upper)
    return [*errors, errors[0] / errors[1], 100 * float(covered.mean())]


def main() -> None:
    rows = []
    for name, train, test, origins, ahead in tasks(Path(sys.argv[1])):
        train, test = ((x - train.mean((0, 1))) / train.std((0, 1)) for x in (train, test))
        pasts = [x[:t] for x in test for t in origins]
        truth = np.array([x[t : t + ahead] for x in test for t in origins])
        model = DiffusionForecaster(random_state=0).fit(train)
        guesses = model.predict(pasts, ahead=ahead), var_forecasts(train, pasts, ahead)
        bounds = model.predict_interval(pasts, ahead=ahead)
        rows.append([name, f"Next {ahead} frames", *figures(truth, *guesses, bounds)])
        others = network_forecasts(train, pasts, ahead), np.zeros_like(truth)
        rows.append([name, "fit_em, and the mean", *figures(truth, *others, bounds)[:3], ""])

        imputer, truth = DiffusionImputer(random_state=0).fit(train), test.repeat(len(origins), 0)
        frames = np.arange(test.shape[1])[:, None]
        offsets = frames - np.tile(origins, len(test))[:, None, None]
        scattered = np.random.default_rng(0).random(truth.shape) < 1 / 3
        for kind, missing in [
            (
                f"Gaps of {GAP} frames",
                np.broadcast_to((offsets >= 0) & (offsets < GAP), truth.shape),
            ),
            ("A third missing", scattered & (frames >= origins[0])),
        ]:
            gapped = np.where(missing, np.nan, truth)
            parts = truth, imputer.transform(gapped), np.array([*map(interpolated, gapped)])
            bounds = Interval(*(end[missing] for end in imputer.transform_interval(gapped)))
            rows.append([name, kind, *figures(*(part[missing] for part in parts), bounds)])
    print_table("", ["Series", "Task", "Ours", "Peer", "Ratio", "90% intervals cover"], rows)


if __name__ == "__main__":
    main()
