import cv2
import numpy as np
import pytest

from lipread.synthetic import SPEAKERS, TAKES, WORDS, render_clip, render_stranger


def test_a_clip_has_the_shape_of_tulips1():
    clip = render_clip(0, 0, "one", 0)
    frames = len(clip.times)
    assert clip.images.shape == (frames, 75, 100, 3)
    assert clip.images.dtype == np.uint8
    assert clip.outer.shape == clip.inner.shape == (frames, 40, 2)
    assert np.diff(clip.times) == pytest.approx(1 / 30)
    assert (clip.outer[:, :, 0].argmin(axis=1) == 0).all()
    assert (clip.outer[:, 10, 1] < clip.outer[:, 30, 1]).all()


def test_every_argument_matters_and_nothing_else_does():
    images = render_clip(0, 0, "one", 0).images
    assert np.array_equal(images, render_clip(0, 0, "one", 0).images)
    for other in [(1, 0, "one", 0), (0, 1, "one", 0), (0, 0, "two", 0), (0, 0, "one", 1)]:
        assert not np.array_equal(images[0], render_clip(*other).images[0])


def test_an_unknown_word_is_refused():
    with pytest.raises(ValueError, match="one, two, three, four"):
        render_clip(0, 0, "five", 0)


def test_the_contours_lie_on_the_painted_lips():
    def redness_inside(clip, shift):
        """How much redder the ring between the contours is than the rest of the picture."""
        image, ring = clip.images[0] + 1.0, np.zeros((75, 100), np.uint8)
        outlines = [np.round(points[0] + shift).astype(np.int32) for points in clip[2:]]
        cv2.fillPoly(ring, outlines, 1)
        redness = np.log(image[..., 0] / image[..., 1])
        return redness[ring == 1].mean() - redness[ring == 0].mean()

    rng = np.random.default_rng(0)
    clips = [render_stranger(1, rng) for _ in range(20)]
    shifts = [(0, 0), (0, 2), (0, -2), (3, 0), (-3, 0)]
    assert np.argmax([sum(redness_inside(clip, shift) for clip in clips) for shift in shifts]) == 0


def test_words_can_be_told_apart_on_unseen_speakers_but_not_perfectly():
    def motion(clip):
        grey = [cv2.resize(image.mean(-1), (24, 16), None, 0, 0, cv2.INTER_AREA) for image in clip]
        moving = (grey - np.mean(grey, axis=0)).reshape(len(clip), -1)
        return cv2.resize(moving / np.linalg.norm(moving), (384, 10)).ravel()

    keys = np.array(list(np.ndindex(SPEAKERS, len(WORDS), TAKES)))
    x = np.array([motion(render_clip(0, s, WORDS[w], take).images) for s, w, take in keys])
    speakers, words, _ = keys.T
    similarity = np.where(speakers[:, None] == speakers, 0, x @ x.T)
    guesses = (similarity @ np.eye(len(WORDS))[words]).argmax(axis=1)
    assert 0.6 < np.mean(guesses == words) < 0.98
