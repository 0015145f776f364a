import copy
import weakref

import cv2
import numpy as np
import pytest
from skimage import data
from support.faces import ASTRONAUT_CORNERS, astronaut, errors, filmed, moved, shipped_model, track

from lipread.media import read_frames
from lipread.synthetic import SPEAKERS, WORDS, render_clip
from tracking import SURE, LipTracker, NoMouthError


def corner_miss(result, corners):
    """For each frame, the farther corner's distance from the truth, in mouth widths."""
    width = np.linalg.norm(np.diff(corners, axis=-2), axis=(-2, -1))
    return np.linalg.norm(result.outer[:, ::20] - corners, axis=-1).max(-1) / width


def test_rendered_mouths_with_no_face_are_tracked_from_a_cold_start():
    clips = [render_clip(0, speaker, WORDS[speaker % 4], 0) for speaker in range(SPEAKERS)]
    pairs = [(track(clip.images, rate=30), clip) for clip in clips]
    outer = [errors(result.outer, clip.outer).mean() for result, clip in pairs]
    inner = [errors(result.inner, clip.inner).mean() for result, clip in pairs]
    assert max(np.mean(outer), np.mean(inner)) < 0.02
    assert max(outer + inner) < 0.05
    assert min(result.confidence.min() for result, _ in pairs) > SURE


def test_grey_and_colour_agree():
    images = render_clip(0, 1, "one", 0).images
    grey = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in images]
    assert errors(track(grey).outer, track(images).outer).max() < 0.005


@pytest.mark.parametrize(
    "camera",
    [
        {},
        {"degrees": 30},
        {"degrees": -30},
        {"degrees": 90},
        {"degrees": 180},
        {"zoom": 0.6, "size": (640, 480)},
        {"zoom": 10, "size": (3840, 2160)},
        {"zoom": 1.5, "size": (160, 120), "shift": (0, -15)},
    ],
    ids=[
        "plain",
        "leaning left",
        "leaning right",
        "lying",
        "upside down",
        "far",
        "4K",
        "nose to chin",
    ],
)
def test_a_photographed_face_is_found(camera):
    frame, corners = moved(astronaut(), ASTRONAUT_CORNERS, **camera)
    result = track([frame])
    assert corner_miss(result, corners) < 0.1
    assert result.faces == 1


def test_a_head_that_swings_is_followed():
    swing = np.sin(np.arange(60) / 5)
    shots = [moved(astronaut(), ASTRONAUT_CORNERS, 15 * s, 1 + s / 5, (60 * s, 0)) for s in swing]
    frames, corners = zip(*shots, strict=True)
    assert corner_miss(track(frames), np.array(corners)).max() < 0.12


def test_blank_and_covered_frames_are_kept_with_low_confidence_and_tracking_recovers():
    shifts = [(0, 0)] * 30 + [(70, -20)] * 30  # the head moves away behind the hand
    shots = [moved(astronaut(), ASTRONAUT_CORNERS, shift=shift) for shift in shifts]
    frames, corners = map(np.array, zip(*shots, strict=True))
    frames[0] = 0
    for index in range(22, 32):
        centre = corners[index].mean(0).astype(int).tolist()
        cv2.ellipse(frames[index], centre, (45, 28), 10, 0, 360, (205, 165, 140), cv2.FILLED)
    result = track(frames)
    assert np.flatnonzero(result.confidence < SURE).tolist() == [0, *range(22, 32)]
    assert corner_miss(result, corners)[[0, 20, 34, 59]].max() < 0.1


def test_the_largest_of_two_faces_is_followed_even_while_it_is_hidden():
    small, _ = moved(astronaut(), ASTRONAUT_CORNERS, zoom=0.75)
    large, corners = moved(astronaut(), ASTRONAUT_CORNERS, zoom=1.2)
    frames = np.array([np.hstack([small, large])] * 60)
    frames[30:45, :, 320:] = 128
    result = track(frames)
    assert result.faces == 2
    assert corner_miss(result, corners + np.array([320, 0])).max() < 0.1
    assert (result.confidence[30:45] < SURE).all()


@pytest.mark.parametrize("degrees", [-25, 40])
def test_a_large_leaning_face_is_followed_and_a_small_upright_one_counted(degrees):
    small, _ = moved(astronaut(), ASTRONAUT_CORNERS, zoom=0.7)
    large, corners = moved(astronaut(), ASTRONAUT_CORNERS, degrees, zoom=1.15, shift=(40, 0))
    result = track([np.hstack([small, large])] * 3)
    assert result.faces == 2
    assert corner_miss(result, corners + np.array([320, 0])).max() < 0.1


@pytest.mark.parametrize("camera", ["resolution", "jump cut"])
def test_contours_stay_on_the_mouth_across_a_cut(camera):
    frames, corners = filmed([astronaut()] * 12, camera)
    result = track(frames)
    assert (result.confidence > SURE).all()
    assert corner_miss(result, corners).max() < 0.1


def test_the_contour_follows_lips_that_are_pressed_thin():
    ratios = []
    for speaker in range(6):
        clip = render_clip(0, speaker, "four", 0)
        image, outer = clip.images[0], clip.outer[0]
        xs, ys = (np.arange(side, dtype=np.float32) for side in image.shape[1::-1])
        edges = outer[:21], clip.inner[0, :21], outer[:19:-1]
        rows = []
        for top, line, bottom in np.sort([np.interp(xs, *edge.T) for edge in edges], axis=0).T:
            thin = line + (np.array([top, bottom]) - line) / 4
            rows.append(np.interp(ys, [0, *thin, ys[-1]], [0, top, bottom, ys[-1]]))
        maps = np.tile(xs, (len(ys), 1)), np.float32(rows).T.copy()
        result = track([image] * 3 + [cv2.remap(image, *maps, cv2.INTER_CUBIC)] * 5)
        heights = result.outer[:, 30, 1] - result.outer[:, 10, 1]
        ratios.append(heights[-1] / heights[0])
    assert np.mean(ratios) < 0.42
    assert max(ratios) < 0.65


@pytest.mark.parametrize("name", ["blank", "noise", "speck", "brick", "coffee", "rocket", "text"])
def test_a_clip_with_no_mouth_is_refused(name):
    made = {
        "blank": np.zeros((120, 160), np.uint8),
        "noise": np.random.default_rng(0).integers(256, size=(120, 160), dtype=np.uint8),
        "speck": np.zeros((1, 2), np.uint8),
    }
    with pytest.raises(NoMouthError):
        track([made[name] if name in made else getattr(data, name)()] * 3)


def test_unusable_frames_are_refused():
    tracker = LipTracker(shipped_model())
    with pytest.raises(ValueError, match="at least one frame"):
        tracker([])
    with pytest.raises(ValueError, match="times that increase"):
        tracker([(0.0, astronaut())] * 2)
    with pytest.raises(ValueError, match="uint8"):
        tracker([(0.0, astronaut() / 255)])


def test_frames_are_let_go_as_they_are_tracked():
    held, most = [], 0

    def frames():
        nonlocal most
        for _ in range(200):
            held.append(weakref.ref(image := astronaut().copy()))
            most = max(most, sum(reference() is not None for reference in held))
            yield image

    assert len(track(frames()).outer) == 200
    assert most < 30


def test_any_device_gives_the_same_contours(device):
    clip = render_clip(0, 2, "three", 0)
    tracker = LipTracker(copy.deepcopy(shipped_model())).to(device)
    result = tracker(zip(clip.times, clip.images, strict=True))
    assert errors(result.outer, track(clip.images, rate=30).outer).max() < 0.005


def test_the_shipped_model_fits_the_real_speakers_that_it_was_trained_on(corpora):
    for speaker in sorted((corpora / "grid_lips").iterdir()):
        clip = min(speaker.glob("*.mpg"))
        result = LipTracker(shipped_model())(read_frames(clip))
        assert errors(result.outer, np.load(clip.with_suffix(".npz"))["outer"]).mean() < 0.02
