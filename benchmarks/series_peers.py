"""aeon's side of `benchmarks.series`, which runs this file in an environment that has aeon."""

import json
import pickle
import sys
import time

import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier
from aeon.classification.distance_based import KNeighborsTimeSeriesClassifier


def filled(x: np.ndarray, times: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """`(features, wanted)`, by linear interpolation."""
    return np.array([np.interp(wanted, times[~np.isnan(c)], c[~np.isnan(c)]) for c in x.T])


def arranged(series: list, times: list, frames: int, how: str) -> list | np.ndarray:
    if how == "stretched":
        grids = [np.linspace(0, own[-1], frames) for own in times]
        return np.array([*map(filled, series, times, grids)])
    ragged = [*map(filled, series, times, (np.arange(own[-1] + 1) for own in times))]
    if how == "padded":
        return np.array([np.pad(x, ((0, 0), (0, frames - x.shape[1]))) for x in ragged])
    return ragged


def run(peer: str, how: str, train: tuple, test: tuple, seed: int) -> list[float]:
    frames = max(own[-1] for own in train[2] + test[2]) + 1
    seen, unseen = (arranged(series, times, frames, how) for series, _, times in (train, test))
    rocket = peer == "MiniRocket"
    model = MiniRocketClassifier(random_state=seed) if rocket else KNeighborsTimeSeriesClassifier()
    start = time.process_time()
    model.fit(seen, train[1])
    fitted = time.process_time()
    return [100 * model.score(unseen, test[1]), fitted - start, time.process_time() - fitted]


def main() -> None:
    for row, jobs in enumerate(pickle.load(sys.stdin.buffer)):
        series, _, times = jobs[0][0]
        few = series[:4], np.arange(4) % 2, times[:4]
        for peer in sys.argv[1:]:
            # MiniRocket needs one length, and gets the better of two ways to it.
            ways, seeds = (["padded", "stretched"], jobs) if peer != "DTW" else ([""], jobs[:1])
            run(peer, ways[0], few, few, 0)  # compiles
            best = max(np.mean([run(peer, way, *job) for job in seeds], 0).tolist() for way in ways)
            print(json.dumps([row, peer, *best]))


if __name__ == "__main__":
    main()
