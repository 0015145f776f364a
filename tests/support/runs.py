"""Small synthetic corpora, and the commands as a user gives them."""

import contextlib
import csv
import io
import json

import numpy as np
import pytest

from lipread.cli import main

WORDS = ("up", "down", "wave")


def command(*arguments):
    """Run `lipread` in this process, and return what it printed."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        main([str(argument) for argument in arguments])
    return output.getvalue()


def train(manifest, run, *overrides):
    """Train on a manifest, and return the run's metrics if it has finished."""
    overrides = "auto_model.array=diffnet", *overrides  # the quicker of the default's two banks
    command("train", "data=manifest", f"data.root='{manifest}'", f"run_dir='{run}'", *overrides)
    metrics = run / "metrics.json"
    return json.loads(metrics.read_text()) if metrics.exists() else None


def evaluate(*arguments):
    return json.loads(command("evaluate", *arguments, "--json"))


def refusal(function, *arguments):
    """The one line with which a command gives up."""
    with pytest.raises(SystemExit) as stop:
        function(*arguments)
    assert stop.value.code.startswith("error: ")
    assert "\n" not in stop.value.code
    return stop.value.code


def write_manifest(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def array_corpus(folder, speakers="abc", words=WORDS, takes=4, noise=0.5, change=None, seed=0):
    """Write a .npy file for each take of each word, and return the rows of their manifest."""
    folder.mkdir(parents=True, exist_ok=True)
    shapes = np.random.default_rng(99).normal(size=(len(words), 3, 4))
    random, rows = np.random.default_rng(seed), []
    for speaker in speakers:
        for word, shape in zip(words, shapes, strict=True):
            for take in range(takes):
                shares = np.linspace(0, 1, random.integers(10, 20))[:, None]
                x = np.cos(np.pi * shares * [1, 2, 3]) @ shape
                x = (x + noise * random.normal(size=x.shape)).astype(np.float32)
                name = f"{len(rows)}.npy"
                np.save(folder / name, change(x) if change else x)
                split = "test" if take == takes - 1 else "train"
                rows.append({"path": name, "speaker": speaker, "label": word, "split": split})
    return rows


def array_manifest(folder, **options):
    return write_manifest(folder / "clips.csv", array_corpus(folder, **options))


def predictions_of(run):
    with (run / "predictions.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
