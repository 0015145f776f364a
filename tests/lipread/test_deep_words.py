"""The word models that learn from pixels. All mouths are rendered."""

import pytest
import torch
from lipread.configs import option
from support.runs import array_manifest, command, refusal, train, write_manifest
from support.videos import write_video
from torch.testing import assert_close

from lipread.features import ClipBatch, build_features
from lipread.features.batches import merged, spooled
from lipread.recognisers import build_recogniser
from lipread.recognisers.deep.augmentation import Augmentation
from lipread.recognisers.deep.hmm_head import HMMClassifier
from lipread.segments import Segment
from lipread.synthetic import render_clip

WORDS = ["early", "late", "twice"]
SMALL = {"channels": [8, 8], "context": 16, "observed": 8, "height": 12, "batch": 12, "views": 3}


def mouths(count):
    """Clips whose word is when a dark patch opens. Their designed features are only noise."""
    t, rows = torch.linspace(0, 1, 24), torch.linspace(-1, 1, 30).abs()[:, None]
    bumps = (-(((t - torch.tensor([[0.25], [0.75]])) / 0.12) ** 2)).exp()
    opening = torch.cat([bumps, bumps.sum(0, keepdim=True)])[torch.arange(count) % 3]
    dark = (rows < 0.1 + 0.5 * opening[..., None, None]).expand(-1, -1, -1, 40)
    pictures = (160 - 120 * dark + 40 * torch.rand(dark.shape)).byte()
    times, ones = torch.arange(6).expand(count, -1) / 25, torch.ones(count).long()
    labels, speakers = [WORDS[number % 3] for number in range(count)], ["ann"] * count
    x = torch.randn(count, 6, 2)
    return ClipBatch(x, times, 6 * ones, 0 * ones, labels, None, speakers, pictures)


def built(name="diffnet_deep", **changes):
    torch.manual_seed(0)
    return build_recogniser(option("model", name) | SMALL | changes, 2, WORDS)


@pytest.mark.parametrize("name", ["diffnet_deep", "hmm_deep"])
def test_it_learns_from_pixels_alone_and_scores_each_clip_by_itself(device, name):
    model, loaded = (built(name, steps=50, weight=0.0).to(device) for _ in range(2))
    batches, test = [mouths(count).to(device) for count in (12, 9)], mouths(12).to(device)
    curve = model.fit(batches, torch.Generator().manual_seed(0))
    assert curve[-1] > curve[0]
    loaded.load_state_dict(model.state_dict())
    with torch.no_grad():
        scores = model.eval()(test)
        assert scores.argmax(1).equal(test.targets(WORDS))
        assert_close(loaded.eval()(test.rows(test.clips > 8)), scores[9:], atol=0.01, rtol=0)
        model.weight = 2.0
        assert_close(model(test), scores + 2 * model.designed(test))


def test_a_fit_draws_from_its_generator_alone():
    batch, models = mouths(6), [built(steps=3), built(steps=3)]
    before = torch.get_rng_state()
    for model in models:
        model.fit([batch], torch.Generator().manual_seed(0))
    assert torch.get_rng_state().equal(before)
    assert_close(models[0].state_dict(), models[1].state_dict(), atol=0, rtol=0)


def test_the_first_two_views_are_the_two_sides():
    augmentation, pictures = Augmentation(5, 12, 2), torch.randint(256, (2, 24, 30, 40)).byte()
    left, right = augmentation.fixed
    assert_close(
        augmentation(pictures, left), augmentation(pictures.flip(-1), right), atol=1e-3, rtol=0
    )
    assert not torch.allclose(augmentation(pictures, left), augmentation(pictures, right), atol=0.1)


def test_the_hmms_posterior_is_the_sum_over_their_paths():
    model, x = HMMClassifier(torch.nn.Identity(), 2, 3, states=3), torch.randn(1, 2, 3)
    moves = torch.ones(3, 3).triu() / torch.tensor([[3], [2], [1]])
    densities = (-torch.cdist(x, model.means).square() / 2).exp()  # (classes, frames, states)
    chances = torch.einsum("i,ci,ij,cj->c", moves[0], densities[:, 0], moves, densities[:, 1])
    assert_close((2 * model(x)[0]).softmax(0), chances / chances.sum())


def test_a_tight_crop_gets_its_changes_of_height_back():
    x = torch.ones(2, 36, 48)
    x[:, 12:24] = 0
    aspects = torch.tensor([0.4, 0.8]).log()
    segment = Segment(x, torch.tensor([0, 0.04]), (0, 0.04), torch.zeros(1), aspects)
    pictures = build_features(option("features", "mouths")).measure(segment).pictures[0]
    heights = (1 - pictures / 255).sum(1).mean(1)
    assert float(heights[-1] / heights[0]) == pytest.approx(2, rel=0.05)


def test_pictures_stay_with_their_clips_in_a_spool(tmp_path):
    parts = mouths(2), mouths(3)
    with (tmp_path / "spool").open("w+b") as file:
        (batch,) = spooled(merged(parts), file)
    assert batch.rows(batch.clips >= 2).pictures.equal(parts[1].pictures)


def test_features_without_pictures_are_refused(tmp_path):
    manifest = array_manifest(tmp_path / "data")
    assert "features=mouths" in refusal(train, manifest, tmp_path / "run", "model=diffnet_deep")


def test_a_torchvision_backbone_trains_predicts_and_is_reported(tmp_path):
    rows = []
    for word in ["one", "two"] * 2:
        path = write_video(tmp_path / f"{len(rows)}.mp4", render_clip(0, 0, word, len(rows)).images)
        rows.append({"path": path.name, "speaker": "ann", "label": word})
    backbone = "{_target_:torchvision.models.shufflenet_v2_x0_5,num_classes:8}"
    settings = "model=diffnet_deep", f"model.backbone={backbone}", "model.steps=2", "model.batch=2"
    run, allow = tmp_path / "run", ("--allow", "torchvision.models")
    train(write_manifest(tmp_path / "clips.csv", rows), run, "protocol=once", *settings)
    assert "--allow torchvision.models" in refusal(command, "predict", run, path)
    assert "two" in command("predict", run, path, *allow)
    command("evaluate", run, "--report", *allow)
    assert "network over a clip" in (run / "report.html").read_text("utf-8")
