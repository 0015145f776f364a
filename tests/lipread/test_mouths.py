"""The stream of mouths, and framing. Faces are rendered mouths pasted on one photograph."""

import weakref

import cv2
import numpy as np
import pytest
import torch
from skimage import data
from support.faces import (
    ASTRONAUT_CORNERS,
    CAMERAS,
    FRAMINGS,
    astronaut,
    filmed,
    moved,
    resized,
    talking_head,
)

from lipread.errors import InputError
from lipread.lips.mouths import Mouths, choose_region
from lipread.lips.stream import STEADIED
from lipread.media import Frame
from lipread.synthetic import render_clip
from tracking import state
from tracking.faces import FaceFinder


def timed(images, rate=30):
    return [Frame(index / rate, image) for index, image in enumerate(images)]


def mouths_of(images, region="steadied"):
    stream = Mouths(region, None).stream()
    return [mouth for frame in timed(images) for mouth in stream.push(frame)] + stream.finish()


def changes(images, region="steadied"):
    """Of the crop's grey levels, from frame to frame."""
    return np.diff([mouth.image.astype(float) for mouth in mouths_of(images, region)], axis=0)


def rms(pictures):
    return np.sqrt(np.square(pictures).mean(axis=(1, 2)))


@pytest.mark.parametrize("camera", CAMERAS)
def test_the_crop_shows_speech_and_not_the_camera(camera):
    talking = talking_head(0, "one", 0)
    speech = changes(talking)
    assert rms(changes(filmed(talking, camera)[0]) - speech).max() < rms(speech).max() / 4


@pytest.mark.parametrize("camera", CAMERAS)
def test_a_still_mouth_is_held_to_a_fraction_of_a_pixel(camera):
    frame, corners = moved(astronaut(), ASTRONAUT_CORNERS)
    here, near = (STEADIED.sample(frame, corners + np.array([0, y]), 0.65) for y in (0, 0.4))
    assert rms(changes(filmed([astronaut()] * 20, camera)[0])).max() < rms([near - here])


def test_every_frame_is_answered_soon_and_let_go():
    stream, held, times, delays = Mouths("steadied", None).stream(), [], [], []
    for index in range(45):
        held.append(weakref.ref(image := astronaut()[..., 1].copy()))
        times += [mouth.time for mouth in stream.push(Frame(index / 30, image))]
        delays.append(index + 1 - len(times))
    assert max(delays) <= 13
    assert max(delays[14:]) == 2
    assert sum(reference() is not None for reference in held) <= 3
    assert times + [mouth.time for mouth in stream.finish()] == [i / 30 for i in range(45)]


def test_a_face_that_leaves_is_seldom_searched_for_and_is_found_where_it_returns(monkeypatch):
    searches, find = [], state.find_faces
    monkeypatch.setattr(state, "find_faces", lambda *a: searches.append(a) or find(*a))
    room = cv2.resize(data.coffee(), (320, 240))
    back, corners = moved(astronaut(), ASTRONAUT_CORNERS, zoom=0.8, shift=(-70, 20))
    mouths = mouths_of([moved(astronaut(), ASTRONAUT_CORNERS)[0]] * 15 + [room] * 90 + [back] * 40)
    seen = np.array([mouth.confidence > 0 for mouth in mouths])
    assert np.delete(seen, range(105, 130)).tolist() == [True] * 15 + [False] * 90 + [True] * 15
    assert np.abs(mouths[-1].outer[::20] - corners).max() < 4
    assert len(searches) < 15


@pytest.mark.parametrize("name", FRAMINGS)
def test_framing_is_found_from_what_pictures_show(name):
    crop, region = FRAMINGS[name]
    images = crop(talking_head(0, "one", 0))
    assert choose_region([timed(images)]) == region
    assert all(mouth.confidence for mouth in mouths_of(images, region))


def test_crops_of_all_sizes_make_one_corpus():
    crops = [image[15:55, 25:75] for image in render_clip(0, 3, "two", 0).images]
    clips = [resized(crops, zoom) for zoom in (1, 3, 6)]
    assert {choose_region([timed(clip)]) for clip in clips} == {"frame"}


def test_a_face_is_refused_where_a_mouth_alone_is_expected():
    with pytest.raises(InputError, match="whole face"):
        mouths_of([astronaut()], "frame")
    assert mouths_of([astronaut()], "whole")[0].image.shape == astronaut().shape[:2]


def test_a_false_face_in_a_crop_is_no_reason_to_refuse_it(monkeypatch):
    clip = render_clip(0, 0, "one", 1)
    face = torch.tensor(np.float32([[*clip.outer[0, ::20], (50, 1)]]))
    monkeypatch.setattr(FaceFinder, "scan", lambda *_: (face, torch.ones(1)))
    assert len(mouths_of(clip.images, "frame")) == len(clip.images)


@pytest.mark.parametrize("zoom", [1, 4])
def test_models_of_format_1_take_a_mouth_alone_whole_and_steady_a_face(zoom):
    alone = resized(render_clip(0, 0, "one", 0).images, zoom)
    assert {mouth.image.shape for mouth in mouths_of(alone, "auto")} == {alone[0].shape[:2]}
    face = resized(talking_head(0, "one", 0), zoom / 2)
    assert np.array_equal(changes(face, "auto"), changes(face))
