import subprocess
import sys
import tracemalloc
import wave

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat
from support.videos import write_video

from lipread.errors import InputError
from lipread.media import frame as limits
from lipread.media import read_frames, read_images


def pictures(count=6, height=48, width=64):
    """Ramps in red and green, so that no turn or flip looks the same, with blue counting frames."""
    rows, columns = np.mgrid[:height, :width]
    planes = [
        [255 * columns / width, 255 * rows / height, np.full_like(rows, 20 * index % 256)]
        for index in range(count)
    ]
    return np.moveaxis(np.array(planes), 1, -1).astype(np.uint8)


def images_of(path, colour=True):
    return np.array([frame.image for frame in read_frames(path, colour)])


def difference(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(float) - second).mean()


def refusal(path, match):
    with pytest.raises(InputError, match=match) as caught:
        list(read_frames(path))
    assert path.name in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "width", "settings"),
    [
        ("plain.mp4", 64, {"pixels": "yuv420p"}),
        ("ten bit.mp4", 64, {"pixels": "yuv420p10le"}),
        ("odd.mp4", 63, {}),
        ("José [1] (é) 100%d.mkv", 64, {}),
        ("old.avi", 64, {"codec": "mpeg4", "pixels": "yuv420p"}),
        ("old.mpg", 64, {"codec": "mpeg2video", "pixels": "yuv420p"}),
    ],
)
def test_videos_give_back_their_pictures_in_colour_and_grey(tmp_path, name, width, settings):
    original = pictures(width=width)
    path = write_video(tmp_path / name, original, **settings)
    assert difference(images_of(path), original) < 4
    assert difference(images_of(path, colour=False), original @ [0.299, 0.587, 0.114]) < 2


def test_a_name_with_a_colon_is_a_file(tmp_path, monkeypatch):
    write_video(tmp_path / "take:1.mp4", pictures())
    monkeypatch.chdir(tmp_path)
    assert len(images_of("take:1.mp4")) == 6


@pytest.mark.parametrize("degrees", [90, 180, -90])
def test_a_rotation_tag_is_obeyed(tmp_path, degrees):
    upright = pictures()
    stored = np.rot90(upright, -degrees // 90, axes=(1, 2))
    path = write_video(tmp_path / "phone.mp4", stored, rotation=degrees)
    assert difference(images_of(path), upright) < 2


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize(
    "times", [np.arange(6) / 15, np.arange(6) / 60, [0.5, 0.52, 0.6, 0.61, 1.4, 1.45]]
)
def test_timestamps_are_the_true_ones(tmp_path, times, suffix):
    path = write_video(tmp_path / f"a{suffix}", pictures(), times)
    assert [frame.time for frame in read_frames(path)] == pytest.approx(times, abs=1e-3)


def test_a_stream_without_timestamps_gets_increasing_ones(tmp_path):
    path = write_video(tmp_path / "raw.h264", pictures())
    assert (np.diff([frame.time for frame in read_frames(path)]) > 0).all()


def test_4k_is_streamed_not_gathered(tmp_path):
    image = np.zeros((2160, 3840), np.uint8)
    path = write_video(tmp_path / "4k.mp4", [image] * 8, pixels="yuv420p", rotation=90)
    tracemalloc.start()
    shapes = [frame.image.shape for frame in read_frames(path)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert shapes == [(3840, 2160)] * 8
    assert image.nbytes <= peak < 4 * image.nbytes


@pytest.mark.parametrize("share", [0.3, 0.6, 0.9])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("index last.mp4", {}),
        ("index first.mp4", {"options": {"movflags": "faststart"}}),
        ("a.mkv", {}),
        ("a.avi", {"codec": "mpeg4", "pixels": "yuv420p"}),
        ("a.mpg", {"codec": "mpeg2video", "pixels": "yuv420p"}),
    ],
)
def test_a_video_cut_short_is_refused(tmp_path, name, settings, share):
    noise = np.random.default_rng(0).integers(256, size=(100, 48, 64), dtype=np.uint8)
    path = write_video(tmp_path / name, noise, **settings)
    assert len(images_of(path)) == 100
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    refusal(path, "cut short")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.mp4", b"", "empty"),
        ("a.mp4", b"path,speaker,label\n" * 50, "not a video"),
        ("a.png", b"path,speaker,label\n", "not an image"),
    ],
)
def test_files_that_are_not_media_are_refused(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    refusal(tmp_path / name, cause)


def test_missing_files_empty_folders_and_sound_are_refused(tmp_path):
    refusal(tmp_path / "gone.mp4", "no such file")
    with wave.open(str(tmp_path / "a.wav"), "w") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(1600))
    refusal(tmp_path / "a.wav", "no pictures")
    refusal(tmp_path, "no numbered images")


def test_limits_are_enforced_before_the_first_frame(tmp_path, monkeypatch):
    long = write_video(tmp_path / "long.mp4", pictures(3), [0, 2000, 4000])
    with pytest.raises(InputError, match="3600 seconds"):
        next(read_frames(long))
    Image.new("1", (10_000, 10_000)).save(tmp_path / "huge.png")
    refusal(tmp_path / "huge.png", "10000 x 10000")
    monkeypatch.setattr(limits, "MAX_PIXELS", 1000)
    refusal(write_video(tmp_path / "wide.mp4", pictures()), "64 x 48")


def test_a_folder_is_read_in_numeric_order_without_its_stray_files(tmp_path):
    folder = tmp_path / "Zoë"
    folder.mkdir()
    for number in range(1, 12):
        Image.new("L", (8, 4 + number), number).save(folder / f"{number}.png")
    for stray in (".DS_Store", "Thumbs.db", "._1.png", "depth_001.png", "cover.jpg", "1.txt"):
        (folder / stray).write_bytes(b"x")
    frames = list(read_frames(folder))
    assert [frame.image[0, 0] for frame in frames] == list(range(1, 12))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(11) / 25)
    assert frames[-1].image.shape == (15, 8)


def test_images_need_no_suffix_and_come_in_rgb(tmp_path):
    original = pictures(2)
    paths = [tmp_path / f"Anthony11.0000{index}" for index in (1, 2)]
    for path, image in zip(paths, original, strict=True):
        Image.fromarray(image).save(path, "PPM")
    frames = list(read_images(paths, rate=30, colour=True))
    assert frames[1].time == 1 / 30
    assert np.array_equal([frame.image for frame in frames], original)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".pgm"])
def test_an_image_cut_short_is_refused(tmp_path, suffix):
    noise = np.random.default_rng(0).integers(256, size=(48, 64), dtype=np.uint8)
    content = cv2.imencode(suffix, noise)[1].tobytes()
    (tmp_path / f"1{suffix}").write_bytes(content[: len(content) // 2])
    refusal(tmp_path / f"1{suffix}", "cut short")


def test_every_real_grid_clip_with_contours_is_read_whole(corpora):
    clips = sorted(corpora.glob("grid_lips/*/*.mpg"))
    assert clips
    for clip in clips:
        assert len(images_of(clip, colour=False)) == len(np.load(clip.with_suffix(".npz"))["outer"])


def test_reading_and_rendering_do_not_import_torch():
    code = "import sys, lipread.media, lipread.synthetic; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_avletters_file_is_a_video(tmp_path):
    original = np.random.default_rng(0).integers(256, size=(6, 48, 64))
    columns = original.transpose(1, 2, 0).reshape(48 * 64, -1, order="F")
    savemat(tmp_path / "A1_Ann-lips.mat", {"vid": columns.astype(float), "siz": [48, 64, 6]})
    assert np.array_equal(images_of(tmp_path / "A1_Ann-lips.mat", colour=False), original)
    savemat(tmp_path / "other.mat", {"x": 1})
    refusal(tmp_path / "other.mat", "not an AVLetters video")


def test_a_photograph_is_turned_upright_by_its_tag(tmp_path):
    upright, tags = pictures(1), Image.Exif()
    tags[0x0112] = 6  # show it turned clockwise
    Image.fromarray(np.rot90(upright[0])).save(tmp_path / "a.jpg", exif=tags, quality=95)
    assert difference(images_of(tmp_path / "a.jpg"), upright) < 3
