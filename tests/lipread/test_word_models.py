"""What the word recognisers learn beside a word's mean path. All sequences are synthetic."""

from dataclasses import replace

import pytest
import torch
from lipread.configs import option
from support.runs import array_corpus, command, evaluate, train, write_manifest
from torch.testing import assert_close

from lipread.features.batches import ClipBatch
from lipread.prediction.adaptation import Adapter
from lipread.prediction.model_file import read_model
from lipread.recognisers import build_recogniser
from lipread.recognisers.stagewise_variance import StagewiseVariance

WORDS, FRAMES, WIDTH = list("abcdef"), 12, 20
WAVES = (torch.linspace(0, torch.pi, FRAMES)[:, None] * torch.arange(1, 4)).cos()


def curves(*shape):
    return WAVES @ torch.randn(*shape, 3, WIDTH)


def batch_of(x, labels, speakers=()):
    times, ones = torch.arange(x.shape[1]).expand(len(x), -1) / 25, torch.ones(len(x)).long()
    return ClipBatch(x, times, x.shape[1] * ones, 0 * ones, labels, speakers=speakers)


def said(shapes, takes, sway, speaker="ann"):
    """Each word's shape, as many times as `takes` says, with a smooth error and some grain."""
    words = torch.arange(len(WORDS)).repeat_interleave(torch.tensor(takes))
    x = shapes[words] + sway * curves(len(words)) + 0.3 * torch.randn(len(words), FRAMES, WIDTH)
    return batch_of(x, [WORDS[word] for word in words], [speaker] * len(words))


def fitted(model, batches, **changes):
    settings = option("model", model)
    recogniser = build_recogniser(settings | changes, WIDTH, WORDS)
    recogniser.fit(batches, torch.Generator().manual_seed(0))
    return recogniser


@torch.no_grad()
def accuracy(recogniser, batch):
    return float((recogniser(batch).argmax(1) == batch.targets(WORDS)).float().mean())


def test_the_variance_finds_where_each_feature_is_noisy():
    spread = torch.ones(40, 2)
    spread[20:, 0] = 3
    means = torch.tensor([0.0, 5.0]).repeat(200)[:, None, None]  # differences of words are no noise
    variance = StagewiseVariance(stages=4, width=2)
    variance.fit(
        [batch_of(means + spread * torch.randn(400, 40, 2), ["a", "b"] * 200)], WORDS, 0, 0, None
    )
    wanted = torch.tensor([[0.2, 1.0], [1.8, 1.0]])
    assert_close(variance.variances[[0, 3]], wanted, rtol=0.15, atol=0)


def test_known_speakers_gain_from_their_own_networks_and_a_stranger_loses_nothing():
    common = 0.3 * curves(6)
    people = {name: common + curves(6) for name in ("ann", "bob", "cy", "di", "ed", "flo")}
    batches = [said(shapes, 3, 1.0, name) for name, shapes in people.items()]
    mixture, single = (fitted("diffnet", batches, speakers=most) for most in (6, 5))
    known = [replace(said(shapes, 10, 1.0), speakers=()) for shapes in people.values()]
    ours, theirs = (sum(accuracy(model, b) for b in known) / 6 for model in (mixture, single))
    assert ours > theirs + 0.05
    stranger = said(common, 10, 1.0)
    assert_close(mixture(stranger), single(stranger))


def test_a_speaker_who_lacks_a_word_gets_no_networks_and_the_others_are_saved(tmp_path):
    rows = [r for r in array_corpus(tmp_path) if (r["speaker"], r["label"]) != ("a", "up")]
    train(write_manifest(tmp_path / "clips.csv", rows), tmp_path / "run", "protocol=holdout")
    changes = read_model(tmp_path / "run").pipelines[0].recogniser.speaker_mixture.changes
    assert len(changes) == 2
    assert changes.flatten(2).abs().amax(2).all()


@pytest.mark.parametrize(("model", "module"), [("diffnet", "clocked"), ("hmm", "hmm")])
def test_a_word_with_one_take_holds_its_own_among_words_with_eight(model, module, monkeypatch):
    shapes = curves(6)
    batches, new = [said(shapes, [1, 8] * 3, 0.8)], said(shapes, 30, 0.8)
    fair = accuracy(fitted(model, batches), new)
    monkeypatch.setattr(f"lipread.recognisers.{module}.fair_spreads", lambda spreads, _: spreads)
    assert fair > 0.85
    assert fair > accuracy(fitted(model, batches), new) + 0.1


def test_adapting_undoes_each_speakers_own_stretch():
    x, stretch = torch.randn(4000, 5, 3), torch.tensor([[3, 1, 0], [1, 1, 0], [0, 0, 2.0]])
    adapter = Adapter(3)
    adapter.fit([batch_of(x, [])])
    (both,) = adapter([batch_of(torch.cat([x @ stretch, x]), [], ["bob"] * 4000 + ["cy"] * 4000)])
    assert_close(both.x, torch.cat([x, x]), rtol=0, atol=0.2)


def test_evaluate_adapts_when_asked_and_says_so(tmp_path):
    manifest = write_manifest(tmp_path / "clips.csv", array_corpus(tmp_path, noise=2))
    train(manifest, tmp_path / "run")
    odd = array_corpus(tmp_path / "new", "x", takes=40, change=lambda x: x * [1, 1, 1, 30])
    new = write_manifest(tmp_path / "new/clips.csv", [row | {"split": ""} for row in odd])
    plain, adapted = (evaluate(tmp_path / "run", "--manifest", new, *o) for o in ([], ["--adapt"]))
    assert (plain["adapted"], adapted["adapted"]) == (False, True)
    assert adapted["accuracy"] > plain["accuracy"] + 0.1
    assert "was adapted" in command("evaluate", tmp_path / "run", "--adapt")
    assert (tmp_path / "run/confusion-adapted.png").exists()
