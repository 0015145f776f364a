"""Small sound files, and a synthetic corpus of sentences that are both hummed and mouthed."""

from fractions import Fraction

import av
import numpy as np
from support.runs import write_manifest
from support.videos import encode, video_stream, writing

RATE = 16_000
SLOTS = ("bin", "lay"), ("blue", "red", "white"), ("now", "soon")
WORDS = [word for slot in SLOTS for word in slot]


def write_sound(path, samples, rate=RATE, codec="pcm_s16le", images=(), starts=(0, 0), **options):
    """`samples` are (samples,) or (channels, samples); `starts`, of the pictures and the sound."""
    samples = np.atleast_2d(samples).astype(np.float32)
    layout = {1: "mono", 2: "stereo", 8: "7.1"}[len(samples)]
    with writing(path, **options) as container:
        sound = container.add_stream(codec, rate=rate, layout=layout)
        # MP3's bit rate varies. PyAV 19's AAC encoder hangs if asked for more bits than it can use.
        sound.codec_context.options = {"b": str(2 * rate * len(samples))} | (
            {"abr": "1"} if "mp3" in codec else {}
        )
        if len(images):
            pictures = video_stream(container, images[0].shape, "ffv1", "gray")
            encode(pictures, images, starts[0] + np.arange(len(images)) / 25)
        for start in range(0, samples.shape[1], 1024):
            piece = samples[:, start : start + 1024].T.flatten()[None]
            frame = av.AudioFrame.from_ndarray(piece, format="flt", layout=layout)
            frame.rate, frame.time_base = rate, Fraction(1, rate)
            frame.pts = start + round(rate * starts[1])
            container.mux(sound.encode(frame))
        container.mux(sound.encode())
    return path


def click(rate, at=0.5):
    seconds = np.arange(rate) / rate - at
    return 0.5 * np.exp(-((seconds / 5e-4) ** 2))


def utterance(said, random, rate=RATE):
    """The samples and the 25 pictures a second of some words, with silence around them.

    Each word is two notes, and two shapes of a dark patch. Only the sound tells "red" from "white".
    """
    poses = [(0, 0, 0)] * int(random.integers(4, 7))  # a pitch, a height and a width for each frame
    for word in said:
        heard, seen = WORDS.index(word), WORDS.index(word.replace("white", "red"))
        for part in 0, 1:
            pitch = 300 * 1.2 ** (2 * heard + part)
            shape = 3 + (2 * seen + 3 * part) % 7, 4 + (3 * seen + 5 * part) % 11
            poses += [(pitch, *shape)] * int(random.integers(2, 5))
    poses += [(0, 0, 0)] * int(random.integers(4, 7))
    pitches = np.repeat([pitch for pitch, _, _ in poses], rate // 25)
    samples = 0.2 * np.sin(2 * np.pi * pitches.cumsum() / rate) * (pitches > 0)
    images = np.linspace(80, 200, 32) + random.normal(0, 3, (len(poses), 24, 32))
    for image, (_, height, width) in zip(images, poses, strict=True):
        image[12 - height : 12 + height, 16 - width : 16 + width] -= 50
    return samples + 1e-3 * random.normal(size=len(samples)), images.astype(np.uint8)


def sentence_manifest(folder, count=50, pictures=True, loop=False):
    """Every fifth clip is for testing. With `loop`, any two or three words make a sentence."""
    folder.mkdir(parents=True, exist_ok=True)
    random, rows = np.random.default_rng(0), []
    for number in range(count):
        slots = [WORDS] * random.integers(2, 4) if loop else SLOTS
        said = [str(random.choice(slot)) for slot in slots]
        samples, images = utterance(said, random)
        name = f"{number}.{'mkv' if pictures else 'wav'}"
        write_sound(folder / name, samples, images=images if pictures else ())
        split = "train" if number % 5 else "test"
        rows.append({"path": name, "speaker": "a", "label": " ".join(said), "split": split})
    return write_manifest(folder / "clips.csv", rows)
