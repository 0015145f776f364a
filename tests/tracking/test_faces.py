"""Every face is found, and a mouth counts only while a face is around it.

Rendered faces prove that the code copes with their variety. They say nothing of accuracy on people.
"""

from contextlib import suppress
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from skimage import data
from support.faces import ASTRONAUT_CORNERS, astronaut, errors, moved, shipped_model, track

from lipread.media import read_frames
from lipread.synthetic.clips import _film
from lipread.synthetic.looks import random_looks
from lipread.synthetic.speech import Articulation
from tracking import SURE, LipTracker, NoMouthError
from tracking.faces import STRIDE, WINDOW, FaceFinder
from tracking.search import find_faces

SKINS = {"pale": 1.0, "tan": 0.7, "brown": 0.45, "dark": 0.28}  # shares of the photograph's
LIPS = {"thin": (0.15, 0.24), "usual": (0.26, 0.38), "full": (0.42, 0.55)}
POSES = {  # in the order of `Articulation`'s fields
    "shut": (0, 0.2, 0.1, 0, 0, 0.2),
    "smiling": (0.36, 1, 0, 0, 0.2, 1),
    "rounded": (0.25, 0, 1, 0, 0, 0.2),
    "wide open": (1.2, 0.2, 0.3, 0, 0.2, 0.6),
}


def rendered_face(skin, lips, pose, rng):
    """The astronaut in another skin tone with a rendered mouth, and its outer contour."""
    head = astronaut() * SKINS[skin]
    tone = np.median(head[82:130, 67:137], (0, 1))
    looks = replace(
        random_looks(rng),
        skin=tone / 255,
        lips=tone / 255 * [1, 0.8, 0.85] * rng.uniform(0.85, 1.2),
        upper_thickness=LIPS[lips][0],
        lower_thickness=LIPS[lips][1],
        moustache=0,
    )
    clip = _film(looks, Articulation(*np.float32(POSES[pose]).reshape(6, 1, 1, 1)), rng, rng)
    mouth = cv2.resize(clip.images[0], (70, 52), interpolation=cv2.INTER_AREA)
    fade = cv2.GaussianBlur(np.pad(np.ones((42, 58)), [(6, 4), (6, 6)]), (0, 0), 2)[..., None]
    around = head[80:132, 67:137]
    around += fade * (mouth * tone / np.median(mouth, (0, 1)) - around)
    outer = (clip.outer[0] + 0.5) * (0.7, 52 / 75) - 0.5 + (67, 80)
    return moved(head.clip(0, 255).astype(np.uint8), outer, rng.normal(0, 10))


@pytest.mark.parametrize("lips", LIPS)
@pytest.mark.parametrize("skin", SKINS)
def test_rendered_faces_of_every_tone_and_shape_are_found(skin, lips):
    rng = np.random.default_rng(0)
    faces = [rendered_face(skin, lips, pose, rng) for pose in POSES]
    assert all(len(find_faces(shipped_model(), image, SURE)) == 1 for image, _ in faces)
    found = [errors(track([image]).outer[0], outer) for image, outer in faces]
    assert np.median(found) < 0.03
    assert max(found) < 0.06


@pytest.mark.parametrize("degrees", [-30, 30, 75, -135])
def test_a_small_face_is_found_however_it_leans(degrees):
    frame, corners = moved(astronaut(), ASTRONAUT_CORNERS, degrees, 0.4, size=(640, 480))
    assert np.abs(track([frame]).outer[0, ::20] - corners).max() < 3


def room():
    """Clutter, with a picture of bare lips just where the astronaut's mouth comes to be."""
    picture = cv2.resize(data.coffee(), (320, 240), interpolation=cv2.INTER_AREA)
    picture[112:150, 128:196] = astronaut()[82:120, 68:136]
    return picture


def before_clutter(head, shift=0, squash=1.0):
    """A frame with the head in the room, and the corners of its mouth."""
    matrix = np.array([[squash, 0, 160 - 100 * squash + shift], [0, 1, 30]])
    frame = room()
    cv2.warpAffine(head, matrix, (320, 240), frame, borderMode=cv2.BORDER_TRANSPARENT)
    return frame, ASTRONAUT_CORNERS @ matrix[:, :2].T + matrix[:, 2]


def turning_away(share):
    hair = cv2.resize(astronaut()[:40, 60:140], (200, 180))
    return before_clutter(astronaut() if share < 0.5 else hair, squash=abs(1 - 2 * share) + 0.02)


def leaving(share):
    return before_clutter(astronaut(), shift=280 * share)


def being_covered(share):
    frame, corners = before_clutter(astronaut())
    top = round(240 - 225 * share)
    frame[top:, 90:230] = room()[top:, 90:230] if share == 1 else data.brick()[top:240, :140, None]
    return frame, corners


@pytest.mark.parametrize("action", [turning_away, leaving, being_covered])
def test_no_confident_contour_strays_while_the_face_is_away(action):
    shares = np.interp(np.arange(110), [5, 25, 60, 80], [0, 1, 1, 0])
    frames, corners = map(np.array, zip(*map(action, shares), strict=True))
    result = track(frames)
    sure = result.confidence >= SURE
    assert sure[:5].all()
    assert not sure[shares == 1].any()
    assert sure[-15:].all()
    assert np.linalg.norm((result.outer[:, ::20] - corners).mean(1), axis=1)[sure].max() < 12


def test_bare_lips_count_in_a_close_up_but_not_in_a_clip_that_shows_a_face():
    lips = cv2.resize(room()[100:160, 120:200], (320, 240))
    assert (track([lips] * 60).confidence > SURE).all()
    sure = track([lips] * 30 + [leaving(0.3)[0]] * 30 + [lips] * 30).confidence > SURE
    assert not sure[:30].any()
    assert sure[50:60].all()
    assert not sure[60:].any()


def test_a_close_up_still_counts_when_the_camera_draws_back_from_it():
    zooms = np.geomspace(4.5, 1.5, 75)
    frames = [
        moved(astronaut(), ASTRONAUT_CORNERS, zoom=zoom, size=(320, 200))[0] for zoom in zooms
    ]
    assert (track(frames).confidence > SURE).all()


def test_a_small_bystander_is_not_followed_while_the_speaker_is_hidden():
    small, _ = moved(astronaut(), ASTRONAUT_CORNERS, zoom=0.35, size=(240, 480))
    large, corners = moved(astronaut(), ASTRONAUT_CORNERS, zoom=2, size=(400, 480))
    frames = np.array([np.hstack([large, small])] * 60)
    frames[20:30, :, :400] = 128
    result = track(frames)
    assert np.flatnonzero(result.confidence < SURE).tolist() == [*range(20, 30)]
    assert np.abs(result.outer[:, ::20] - corners).max() < 9


def test_small_lips_in_a_room_are_no_close_up():
    with pytest.raises(NoMouthError):
        track([np.pad(room(), [(120, 120), (160, 160), (0, 0)], "edge")] * 3)


def test_each_output_of_the_finder_sees_one_window():
    finder, picture = FaceFinder(), 255 * torch.rand(1, 72, 80)
    faces, log_odds = finder(picture)
    top, left = 2 * STRIDE, 3 * STRIDE
    alone = finder(picture[:, top : top + WINDOW.rows, left : left + WINDOW.columns])
    torch.testing.assert_close(alone, (faces[:, 2:3, 3:4], log_odds[:, 2:3, 3:4]))


def test_real_people_of_every_stated_ethnicity_are_found(corpora):
    labels, tracker = np.load(corpora / "faces/london.npz"), LipTracker(shipped_model())
    found = np.full(len(labels["names"]), np.inf)
    for row, (name, outer) in enumerate(zip(labels["names"], labels["outer"], strict=True)):
        with suppress(NoMouthError):
            result = tracker(read_frames(corpora / f"faces/london/{name}.jpg"))
            found[row] = errors(result.outer[0], outer)
    turned = np.isin(labels["view"], ["left", "right"])
    for ethnicity in set(labels["ethnicity"]):
        facing = found[~turned & (labels["ethnicity"] == ethnicity)]
        assert np.mean(facing < 0.1) >= 0.98
        assert np.median(facing) <= 0.03
    assert np.median(found[~turned]) <= 0.018
    assert np.mean(found[turned] < 0.1) >= 0.9
    assert np.median(found[turned]) <= 0.04
