"""Sound as it comes: any container, any wiring, any length."""

import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.sounds import RATE, click, write_sound
from support.videos import write_video

from lipread.errors import InputError
from lipread.sound.htk import read_htk
from lipread.sound.reading import read_sound, stream_sound

IMAGES = np.zeros((25, 16, 16), np.uint8)


def voice(rate=RATE, quiet=0.0, pitch=110):
    """Half a second of harmonics that glide and swell, in a faint hiss."""
    seconds = np.arange(rate // 2) / rate
    phase = 2 * np.pi * pitch * (seconds + 0.1 * seconds**2)
    sound = sum(np.sin(n * phase) / n for n in range(1, 20)) * np.hanning(len(seconds)) / 5
    sound = np.pad(sound, round(quiet * rate))
    return sound + np.random.default_rng(0).normal(0, 3e-4, len(sound))


def decibels(error, sound):
    return 10 * np.log10(np.var(error) / np.var(sound) + 1e-30)


@pytest.mark.parametrize(
    ("name", "codec", "rate"),
    [
        ("a.wav", "pcm_s16le", 8000),
        ("a.wav", "pcm_s24le", 48_000),
        ("a.flac", "flac", 44_100),
        ("a.m4a", "aac", 44_100),
        ("a.mp3", "libmp3lame", 48_000),
    ],
)
def test_any_format_and_rate_keep_their_timing_and_ignore_a_dead_channel(
    tmp_path, name, codec, rate
):
    samples = read_sound(write_sound(tmp_path / name, [0 * click(rate), click(rate)], rate, codec))
    assert abs(samples.argmax() - RATE / 2) <= 2
    assert samples.max() == pytest.approx(0.5, rel=0.1)


@pytest.mark.parametrize("starts", [(0, 0), (0, 0.3), (0.2, 0), (5, 5.01)])
def test_sound_is_timed_from_the_first_picture(tmp_path, starts):
    path = write_sound(tmp_path / "a.mkv", click(44_100), 44_100, images=IMAGES, starts=starts)
    assert read_sound(path).argmax() / RATE == pytest.approx(0.5 + starts[1] - starts[0], abs=1e-3)


def test_unusable_sound_is_refused_by_name(tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.wav").write_text("not a sound")
    write_video(tmp_path / "mute.mp4", IMAGES)
    write_sound(tmp_path / "long.wav", np.zeros(61 * 4000), 4000)
    write_sound(tmp_path / "nan.wav", np.full(99, np.nan), codec="pcm_f32le")
    whole = write_sound(tmp_path / "cut.flac", np.sin(np.arange(3 * RATE) ** 2), codec="flac")
    whole.write_bytes(whole.read_bytes()[:30_000])
    for name, cause in {
        "empty.wav": "cut short",
        "text.wav": "cut short",
        "mute.mp4": "holds no sound",
        "long.wav": "limit",
        "nan.wav": "NaN",
        "cut.flac": "cut short",
        "gone.wav": "no such file",
    }.items():
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            read_sound(tmp_path / name)


@pytest.mark.parametrize("start", [0, 4000])
@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        (".wav", "pcm_s16le"),
        (".wav", "pcm_s24le"),
        (".au", "pcm_s16be"),
        (".caf", "pcm_s16be"),
        (".flac", "flac"),
        (".aac", "aac"),
        (".mp3", "libmp3lame"),
        (".ogg", "libopus"),
        (".mka", "flac"),
    ],
)
def test_a_whole_file_whose_length_is_unstated_or_guessed_is_read(tmp_path, suffix, codec, start):
    sound = np.r_[np.zeros(RATE), np.random.default_rng(0).normal(0, 0.1, RATE)]
    path = write_sound(tmp_path / f"a{suffix}", sound, codec=codec, starts=(0, start), piped=True)
    assert len(read_sound(path)) / RATE == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize("stated", [0, 0x7FFFF000, 0xFFFFFFFF - 36])
def test_a_wav_with_a_placeholder_for_its_size_is_whole_and_a_cut_one_is_not(tmp_path, stated):
    path = write_sound(tmp_path / "a.wav", voice(quiet=0.3))
    whole, content = read_sound(path), bytearray(path.read_bytes())
    path.write_bytes(content[:-9000])
    with pytest.raises(InputError, match="cut short"):
        read_sound(path)
    struct.pack_into("<I", content, 4, stated + 36)
    struct.pack_into("<I", content, content.find(b"data") + 4, stated)
    path.write_bytes(content)
    assert np.array_equal(read_sound(path), whole)


@pytest.mark.parametrize(("suffix", "codec"), [(".wav", "pcm_s16le"), (".flac", "flac")])
@pytest.mark.parametrize(
    "gains", [[1, -1], [-0.3, 1], [1] * 8, [1, -1] * 4, [0, 0, 0, 1, *[0] * 4]]
)
def test_channels_do_not_cancel_however_they_are_wired(tmp_path, gains, suffix, codec):
    sound = voice(quiet=1)
    found = read_sound(write_sound(tmp_path / f"a{suffix}", np.outer(gains, sound), codec=codec))
    assert np.corrcoef(found, sound)[0, 1] > 0.9999
    assert found.std() > 0.8 * sound.std()


@given(st.sampled_from([50, 60]), st.floats(-0.2, 0.2), st.floats(0, 6), st.floats(0.3, 2))
def test_mains_hum_and_its_harmonics_are_removed(tmp_path_factory, mains, drift, phase, quiet):
    sound = voice(quiet=quiet)
    angles = 2 * np.pi * (mains + drift) * np.arange(len(sound)) / RATE + phase
    hum = 0.3 * voice().std() * (np.sin(angles) + np.sin(3 * angles) / 2 + np.cos(4 * angles) / 4)
    path = write_sound(tmp_path_factory.getbasetemp() / "hum.wav", sound + hum)
    assert decibels(read_sound(path) - sound, hum) < -25


@pytest.mark.parametrize("mains", [50, 60])
def test_hum_is_removed_from_a_word_with_no_quiet_around_it(tmp_path, mains):
    sound = voice()[RATE // 10 : -RATE // 10]
    hum = 0.45 * sound.std() * np.sin(2 * np.pi * mains * np.arange(len(sound)) / RATE + 1)
    assert decibels(read_sound(write_sound(tmp_path / "a.wav", sound + hum)) - sound, hum) < -20


@pytest.mark.parametrize("quiet", [0, 1])
@pytest.mark.parametrize("pitch", [100, 120, 150])
def test_a_voice_at_a_harmonic_of_the_mains_is_no_hum(tmp_path, pitch, quiet):
    sound = voice(quiet=quiet, pitch=pitch).astype(np.float32)
    assert np.array_equal(
        read_sound(write_sound(tmp_path / "a.wav", sound, codec="pcm_f32le")), sound
    )


def test_a_long_sound_is_streamed_not_gathered(tmp_path):
    sound = np.tile(voice(quiet=0.25), 120).astype(np.float32)
    path, read = write_sound(tmp_path / "a.wav", sound, codec="pcm_f32le"), 0
    next(stream_sound(path))  # its tables are made once
    tracemalloc.start()
    for block in stream_sound(path):
        assert np.array_equal(block, sound[read : (read := read + len(block))])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert read == len(sound)
    assert peak < sound.nbytes / 3


@pytest.mark.parametrize("checksum", [b"", b"\1\2"])
@pytest.mark.parametrize("compressed", [False, True])
def test_an_htk_file_is_read_with_its_checksum_or_compressed(tmp_path, compressed, checksum):
    x, path = np.arange(6.0).reshape(3, 2), tmp_path / "a.mfcc"
    kind, body = 6 | 0o10000 * bool(checksum), x.astype(">f4").tobytes()
    header = struct.pack(">iihh", 3, 200_000, 8, kind)
    if compressed:  # stored as 100 x − 7, after the scales and the offsets
        header = struct.pack(">iihh4f", 3 + 4, 200_000, 4, kind | 0o2000, 100, 100, 7, 7)
        body = (100 * x - 7).astype(">i2").tobytes()
    path.write_bytes(header + body + checksum)
    values, period = read_htk(path)
    assert (values.tolist(), period) == (x.tolist(), pytest.approx(0.02))
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(InputError, match="cut short"):
        read_htk(path)
