"""`model=hmm` and `model=hmm_mlp`, on synthetic arrays."""

import pytest
import torch
import yaml
from support.kernels import ROOT
from support.runs import array_manifest, evaluate, predictions_of, refusal, train
from torch.testing import assert_close

from lipread.features.batches import ClipBatch
from lipread.recognisers import build_recogniser
from lipread.recognisers.hmm import _held_out

MODELS = ["hmm", "hmm_mlp"]


@pytest.mark.parametrize("model", MODELS)
def test_a_run_learns_and_its_saved_models_give_the_same_answers(model, tmp_path):
    manifest, options = array_manifest(tmp_path / "data"), (f"model={model}", "protocol=holdout")
    metrics = train(manifest, tmp_path / "run", *options)
    assert metrics["accuracy"] > 0.8
    assert evaluate(tmp_path / "run")["accuracy"] == metrics["accuracy"]
    train(manifest, tmp_path / "again", *options)
    assert predictions_of(tmp_path / "again") == predictions_of(tmp_path / "run")


@pytest.mark.parametrize("model", MODELS)
def test_clips_of_any_length_train_and_score_as_they_would_alone(model):
    settings = yaml.safe_load((ROOT / "configs" / "model" / f"{model}.yaml").read_text())
    lengths, labels = torch.tensor([1, 2, 3, 3, 40, 9]), ["go on", "stop"] * 3
    times, views = torch.arange(40.0).expand(6, -1) / 25, torch.zeros(6, dtype=torch.int64)
    batch = ClipBatch(torch.randn(6, 40, 4), times, lengths, views, labels)
    recogniser = build_recogniser(settings, 4, labels[:2])
    recogniser.fit([batch], torch.Generator())
    scores = recogniser(batch)
    assert scores.shape == (6, 2)
    assert scores.isfinite().all()
    for row, length in enumerate(lengths):
        alone = ClipBatch(batch.x[row, None, :length], times[:1, :length], length[None], views[:1])
        assert_close(recogniser(alone)[0], scores[row])


def test_a_clips_views_are_held_out_together_and_an_only_clip_never_is():
    labels, views = list("aabbaaaa"), [0, 1] * 4
    assert _held_out(labels, views).int().tolist() == [0, 0, 0, 0, 1, 1, 0, 0]


@pytest.mark.parametrize(
    ("setting", "message"),
    [("frames=5", "frames must be at least 8"), ("memory=1", "memory"), ("covariance=x", "one of")],
)
def test_bad_settings_are_refused(setting, message, tmp_path):
    manifest = array_manifest(tmp_path / "data")
    assert message in refusal(train, manifest, tmp_path / "run", "model=hmm", f"model.{setting}")
