import io
import subprocess
import sys
import tracemalloc
import wave

import av
import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat
from support.videos import encode, video_stream, write_video, writing

from lipread.errors import InputError
from lipread.media import frame as limits
from lipread.media import read_frames, read_images, stream_frames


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


def times_of(path):
    times = np.array([frame.time for frame in read_frames(path)])
    return times - times[0]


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


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
def test_the_display_matrix_is_obeyed(tmp_path, degrees, mirror):
    upright = pictures()
    stored = np.rot90(upright[:, :, :: -1 if mirror else 1], -degrees // 90, axes=(1, 2))
    path = write_video(tmp_path / "phone.mp4", stored, rotation=degrees, mirror=mirror)
    assert difference(images_of(path), upright) < 2


@pytest.mark.parametrize(("name", "degrees"), [("a.mp4", 0), ("a.mp4", 90), ("a.ts", 0)])
def test_wide_pixels_are_made_square(tmp_path, name, degrees):
    settings = {"rotation": degrees, "x264-params": "sar=2/1"}
    path = write_video(tmp_path / name, pictures(width=32), **settings)
    assert difference(images_of(path), np.rot90(pictures(), degrees // 90, axes=(1, 2))) < 3


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("suffix", [".avi", ".mkv", ".ts", ".flv", ".h264"])
def test_b_frames_come_in_order_at_even_times(tmp_path, suffix, piped):
    settings = {"piped": piped, "x264-params": "bframes=3:b-adapt=0"}
    path = write_video(tmp_path / f"a{suffix}", pictures(12), **settings)
    assert difference(images_of(path), pictures(12)) < 2
    assert times_of(path) == pytest.approx(np.arange(12) / 25, abs=1e-3)


@pytest.mark.parametrize(
    ("suffix", "start"),
    [(".mkv", 4000), (".mp4", 4000), (".flv", 4000), (".ts", 4000), (".ts", 2**33 / 90_000 - 0.2)],
)
def test_a_clock_may_start_late_or_wrap(tmp_path, suffix, start):
    path = write_video(tmp_path / f"a{suffix}", pictures(12), start + np.arange(12) / 25)
    assert times_of(path) == pytest.approx(np.arange(12) / 25, abs=1e-3)


def test_joined_broadcasts_are_one_clip(tmp_path):
    parts = [write_video(tmp_path / f"{t}.ts", pictures(), t + np.arange(6) / 25) for t in (9, 2)]
    (tmp_path / "both.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert times_of(tmp_path / "both.ts") == pytest.approx(np.arange(12) / 25, abs=1e-3)


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
@pytest.mark.parametrize(
    ("codec", "pixels", "count"), [("mjpeg", "yuvj420p", 1), ("h264", "yuv420p", 6)]
)
def test_the_main_video_is_chosen_over_a_cover_or_a_preview(tmp_path, name, codec, pixels, count):
    with writing(tmp_path / name) as container:
        other = video_stream(container, (96, 96), codec, pixels)
        main = video_stream(container, (48, 64))
        main.disposition = av.stream.Disposition.default
        encode(other, pictures(count, 96, 96))
        encode(main, pictures())
    assert difference(images_of(tmp_path / name), pictures()) < 2


def test_a_pipe_is_read_as_far_as_it_goes(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(20, 48, 64), dtype=np.uint8)
    path = write_video(tmp_path / "a.mkv", noise, piped=True)
    half = io.BytesIO(path.read_bytes()[: path.stat().st_size // 2])
    images = [frame.image for frame in stream_frames(half)]
    assert 8 <= len(images) <= 10
    assert np.array_equal(images, images_of(path, colour=False)[: len(images)])


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize(
    "times", [np.arange(6) / 15, np.arange(6) / 60, [0.5, 0.52, 0.6, 0.61, 1.4, 1.45]]
)
def test_timestamps_are_the_true_ones(tmp_path, times, suffix):
    path = write_video(tmp_path / f"a{suffix}", pictures(), times)
    assert [frame.time for frame in read_frames(path)] == pytest.approx(times, abs=1e-3)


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
    assert len(list(read_frames(long, limited=False))) == 3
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


@pytest.mark.parametrize("white", [15, 255, 1023, 4095, 65535])
def test_a_pgm_is_scaled_by_the_level_that_it_calls_white(tmp_path, white):
    levels = np.linspace(0, white, 16).astype(">u2" if white > 255 else "u1")
    (tmp_path / "1.pgm").write_bytes(b"P5 16 2 %d\n" % white + levels.tobytes() * 2)
    assert images_of(tmp_path, colour=False)[0, 0] == pytest.approx(np.linspace(0, 255, 16), abs=1)


@pytest.mark.parametrize("suffix", [".webp", ".png", ".gif"])
def test_an_animated_image_gives_all_its_frames_at_their_times(tmp_path, suffix):
    first, *rest = map(Image.fromarray, pictures(4))
    path = tmp_path / f"a{suffix}"
    first.save(path, save_all=True, append_images=rest, duration=[40, 100, 60, 40], lossless=True)
    assert difference(images_of(path), pictures(4)) < 4
    assert times_of(path) == pytest.approx([0, 0.04, 0.14, 0.2])


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".pgm", ".bmp", ".tif", ".webp", ".mat"])
def test_an_image_or_matlab_file_cut_anywhere_is_refused(tmp_path, suffix, capfd):
    path = tmp_path / f"1{suffix}"
    noise = np.random.default_rng(0).integers(256, size=(48, 64), dtype=np.uint8)
    if suffix == ".mat":
        savemat(path, {"vid": noise, "siz": [48, 64, 1]})
    else:
        cv2.imwrite(str(path), noise)
    content = path.read_bytes()
    for size in *range(1, 140, 3), len(content) // 2:
        path.write_bytes(content[:size])
        refusal(path, "cut short")
    assert not capfd.readouterr().err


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
    (tmp_path / "new.mat").write_bytes(b"MATLAB 7.3".ljust(124) + b"\0\2IM" + bytes(512))
    refusal(tmp_path / "new.mat", "save it with -v7")


def test_a_photograph_is_turned_upright_by_its_tag(tmp_path):
    upright, tags = pictures(1), Image.Exif()
    tags[0x0112] = 6  # show it turned clockwise
    Image.fromarray(np.rot90(upright[0])).save(tmp_path / "a.jpg", exif=tags, quality=95)
    assert difference(images_of(tmp_path / "a.jpg"), upright) < 3
