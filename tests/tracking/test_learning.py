import cv2
import numpy as np
import pytest
import torch
from support.faces import errors

from lipread.lips.labelled import rendered_examples
from lipread.synthetic import render_clip
from tracking import LipModel
from tracking.contours import corners_of
from tracking.learning import train_lip_model
from tracking.learning.augmentation import _thicken
from tracking.learning.camera import Camera
from tracking.learning.examples import PATCH
from tracking.network import VIEW


def silhouette(view, outer):
    """The inside of a contour, drawn eight times too large and shrunk, so that its edge is true."""
    canvas = np.zeros((8 * view.rows, 8 * view.columns), np.uint8)
    cv2.fillPoly(canvas, [np.round(8 * view.pixels(outer) + 3.5).astype(np.int32)], 255)
    return cv2.resize(canvas, (view.columns, view.rows), interpolation=cv2.INTER_AREA)


def overlap(first, second):
    return np.minimum(first, second).sum() / np.maximum(first, second).sum()


@pytest.fixture(scope="module")
def rendered():
    return rendered_examples(200, np.random.default_rng(0))


def test_the_camera_moves_the_labels_with_the_picture(rendered, monkeypatch):
    monkeypatch.setattr(Camera, "expose", lambda self, pictures: pictures)
    lips = rendered.lips[:40]
    patches = torch.from_numpy(np.array([silhouette(PATCH, each[:40]) for each in lips]))
    pictures, seen = Camera(torch.Generator().manual_seed(0))(patches, torch.from_numpy(lips))

    def agreement(labels):
        drawn = [silhouette(VIEW, each[:40]) for each in labels]
        return np.median(list(map(overlap, pictures.numpy(), drawn)))

    assert agreement(seen.numpy()) > 0.92 > 0.75 > agreement(lips)


def test_thickening_moves_the_outer_contour_with_the_lips(rendered):
    rng, before, after = np.random.default_rng(0), [], []
    for outer, inner in rendered.lips[:40].reshape(-1, 2, 40, 2):
        drawn = silhouette(PATCH, outer).astype(np.float32)
        picture, moved = _thicken(drawn, outer, inner, rng.uniform(0.3, 1.7, 2))
        before.append(overlap(picture, silhouette(PATCH, outer)))
        after.append(overlap(picture, silhouette(PATCH, moved)))
    assert np.mean(after) > 0.95 > 0.9 > np.mean(before)


def test_a_short_training_learns_to_find_lips_and_survives_saving(rendered):
    state = torch.get_rng_state()
    trained = train_lip_model([], rendered, steps=150)
    assert torch.equal(state, torch.get_rng_state())
    model = LipModel()
    model.load_state_dict(trained.state_dict())

    clips = [render_clip(0, speaker, "one", 0) for speaker in range(8)]
    images, outer = [clip.images[6] for clip in clips], np.array([clip.outer[6] for clip in clips])
    start = corners_of(torch.from_numpy(outer)) + torch.tensor([3, -6])
    lips, _ = model.settle(images, start)
    assert (
        errors(lips[:, :40], outer).mean() < 0.04 < errors(outer + np.array([3, -6]), outer).mean()
    )
    assert torch.equal(lips, trained.settle(images, start)[0])
