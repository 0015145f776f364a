"""The default model for `.npy` files."""

import numpy as np
from support.runs import array_manifest, evaluate, train, write_manifest

import lipread

DEFAULT = "auto_model.array=diffnet_series", "protocol=holdout"


def weights_of(run):
    return lipread.load(run).pipelines[0].recogniser.weights.tolist()


def test_classes_that_differ_only_in_frequency_are_read_with_no_speakers(tmp_path):
    random, rows = np.random.default_rng(0), []
    for number in range(60):
        phases = (0.5 + 0.2 * (number % 2)) * np.arange(70) + random.uniform(0, 7)
        np.save(tmp_path / f"{number}.npy", np.sin(phases) + random.normal(0, 0.5, 70) + 1e9)
        split = "train" if number < 20 else "test"
        rows.append({"path": f"{number}.npy", "label": number % 2, "split": split})
    manifest = write_manifest(tmp_path / "clips.csv", rows)
    metrics = train(manifest, tmp_path / "both", *DEFAULT, "model.filters=512", "model.steps=30")
    assert metrics["accuracy"] > 0.95
    assert evaluate(tmp_path / "both")["accuracy"] == metrics["accuracy"]
    assert train(manifest, tmp_path / "clocked", "protocol=holdout")["accuracy"] < 0.9


def test_where_the_clocked_networks_make_no_mistake_they_answer_alone(tmp_path):
    metrics = train(array_manifest(tmp_path, noise=0.1), tmp_path / "run", *DEFAULT)
    assert metrics["accuracy"] == 1
    assert weights_of(tmp_path / "run") == [1, 0]
