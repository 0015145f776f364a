import cv2
import numpy as np
import pytest
import torch
from support.faces import errors, photograph

from lipread.lips.labelled import rendered_examples
from lipread.synthetic import render_clip
from tracking import LipModel, height_of
from tracking.contours import corners_of
from tracking.faces import centre_of
from tracking.learning import LipCorpus, Schedule, make_example, train_finder, train_lips
from tracking.learning.appearance import grey_head
from tracking.learning.camera import Camera, FaceCamera, LipCamera
from tracking.learning.examples import HEAD, LIP_PATCH
from tracking.learning.expression import Expression, express, random_expression
from tracking.learning.heads import Head, X, Y
from tracking.learning.patches import FACE_PATCH
from tracking.learning.turning import turn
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
    return rendered_examples(400, np.random.default_rng(0))


def test_the_camera_moves_the_labels_with_the_picture(rendered, monkeypatch):
    monkeypatch.setattr(Camera, "expose", lambda self, pictures: pictures)
    lips = np.array([example.lips for example in rendered[:40]])
    patches = torch.from_numpy(np.array([silhouette(LIP_PATCH, each[:40]) for each in lips]))
    camera = LipCamera(torch.Generator().manual_seed(0))
    pictures, seen = camera(patches, torch.from_numpy(lips))

    def agreement(labels):
        drawn = [silhouette(VIEW, each[:40]) for each in labels]
        return np.median(list(map(overlap, pictures.numpy(), drawn)))

    assert agreement(seen.numpy()) > 0.92 > 0.75 > agreement(lips)


def test_the_camera_moves_a_face_with_its_picture(monkeypatch):
    monkeypatch.setattr(Camera, "expose", lambda self, pictures: pictures)
    face = np.float32([[0.1, 0.5], [0.8, 0.5], [0.5, -0.5]])
    camera = FaceCamera(torch.Generator().manual_seed(0))
    x, y = FACE_PATCH.coordinates()
    spot = 255 * np.exp(-((x - 0.5) ** 2 + (y + 0.5) ** 2) / 0.02)  # between the eyes
    pictures, seen = camera(
        torch.tensor(spot).expand(40, -1, -1), torch.tensor(face).expand(40, 3, 2)
    )
    brightest = (pictures[..., None] * 32 * camera.grid).sum((1, 2)) / pictures.sum((1, 2))[:, None]
    assert (brightest - seen[:, 2]).norm(dim=-1).median() < 0.2
    (left_x, left_y), (right_x, right_y) = (seen[:, :2] - centre_of(seen)[:, None]).permute(1, 2, 0)
    assert (left_x * right_y < left_y * right_x).all()  # no mirror image has its corners swapped


def outlined(example, rng):
    """A head whose opacity, which is warped but never painted on, shows the outer contour."""
    head = grey_head(example, rng)
    head.opacity = silhouette(HEAD, head.outer).astype(np.float32)
    return head


def test_expressions_and_turns_move_the_contours_with_the_picture(rendered):
    rng, before, after = np.random.default_rng(0), [], []
    for example in rendered[:60]:
        head = outlined(example, rng)
        express(head, random_expression(head, rng), rng)
        turn(head, rng.integers(2), rng.uniform(-30, 30))
        before.append(overlap(head.opacity, silhouette(HEAD, example.lips[:40])))
        after.append(overlap(head.opacity, silhouette(HEAD, head.outer)))
    assert np.mean(after) > 0.93 > 0.8 > np.mean(before)


def test_an_expression_gives_the_thickness_and_the_opening_that_it_names(rendered):
    rng = np.random.default_rng(0)
    head = outlined(rendered[0], rng)

    def heights():
        return height_of(torch.from_numpy(head.points[:80]).view(2, 40, 2)).numpy()

    outer, inner = heights()
    express(head, Expression(np.array([1.5, 1.5]), kept=0, opening=0.3), rng)
    assert heights() == pytest.approx([1.5 * (outer - inner) + 0.3, 0.3], abs=0.02)


@pytest.mark.parametrize("degrees", [-40, 40])
def test_a_flat_face_is_foreshortened_by_the_cosine_of_its_turn(rendered, degrees):
    points = np.vstack([rendered[0].lips, [[0.5, -1.3]]])
    head = Head(X + Y + 9, np.ones_like(X), np.zeros_like(X), points)
    turn(head, 0, degrees)
    assert head.outer[20] - head.outer[0] == pytest.approx(
        [np.cos(np.radians(degrees)), 0], abs=1e-5
    )


def test_a_short_training_learns_where_a_face_is():
    image, outer, inner, mesh = photograph()
    corpus = LipCorpus([make_example(image, outer, inner, np.random.default_rng(0), mesh)])
    train_finder(model := LipModel(), corpus, Schedule(steps=120))

    face = torch.tensor(np.float32([outer[0], outer[20], mesh[33, :2]]))[None]
    guess = face + torch.tensor([14, -14])
    found, _ = model.finder.refine([image], guess)
    assert (found - face).norm(dim=-1).mean() < (guess - face).norm(dim=-1).mean()


def test_a_short_training_learns_to_find_lips_and_survives_saving(rendered):
    trained, state = LipModel(), torch.get_rng_state()
    train_lips(trained, LipCorpus(rendered=rendered), Schedule(steps=150))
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
