import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from support.faces import ASTRONAUT_CORNERS, astronaut, errors, moved, photograph
from support.videos import write_video

from lipread.commands import track, train_lips
from lipread.common.storage import read_tensors, write_tensors
from lipread.errors import InputError
from lipread.lips import SHIPPED_MODEL, load_lip_model
from lipread.lips.store import FORMER_MODEL
from lipread.media import read_frames
from lipread.synthetic import render_clip

CLIP = render_clip(0, 0, "one", 0)


def run(command, *arguments):
    command.main([str(argument) for argument in arguments])


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "José (1).mp4", CLIP.images, CLIP.times)


def test_contours_and_an_overlay_are_written_with_the_true_times(tmp_path):
    times = 1 + np.cumsum(np.resize([0.03, 0.05], len(CLIP.times)))
    stored = np.rot90(CLIP.images[:, :, :99], -1, axes=(1, 2))
    video = write_video(tmp_path / "phone.mp4", stored, times, pixels="yuv444p10le", rotation=90)
    run(track, video, "--out", tmp_path / "new/lips.npz", "--overlay", tmp_path / "lips.mp4")

    saved = np.load(tmp_path / "new/lips.npz")
    assert saved["outer"].shape == saved["inner"].shape == (len(times), 40, 2)
    assert errors(saved["outer"], CLIP.outer).mean() < 0.025
    assert saved["times"] == pytest.approx(times, abs=1e-3)
    assert (saved["format"], saved["faces"]) == (1, 1)
    overlay = list(read_frames(tmp_path / "lips.mp4", colour=True))
    assert [frame.time for frame in overlay] == pytest.approx(times - times[0], abs=1e-3)
    image = overlay[5].image.astype(int)
    x, y = np.round((saved["outer"][5] + 0.5) * image.shape[1] / 99 - 0.5).astype(int).T
    assert np.median(image[y, x, 1] - image[y, x, 0]) > 50  # green


def test_a_folder_of_frames_of_several_sizes_is_tracked(tmp_path):
    (tmp_path / "clip").mkdir()
    for index, image in enumerate(CLIP.images):
        cv2.imwrite(str(tmp_path / f"clip/{index}.png"), image[: 75 - index % 3, :, ::-1])
    run(track, tmp_path / "clip", "--out", tmp_path / "a.npz", "--overlay", tmp_path / "a.mp4")
    assert errors(np.load(tmp_path / "a.npz")["outer"], CLIP.outer).mean() < 0.025


def test_a_photograph_of_two_faces_says_so(tmp_path, capsys):
    faces = [moved(astronaut(), ASTRONAUT_CORNERS, zoom=zoom)[0] for zoom in (1.2, 0.8)]
    cv2.imwrite(str(tmp_path / "two.jpg"), np.hstack(faces)[..., ::-1])
    run(track, tmp_path / "two.jpg", "--out", tmp_path / "a.npz", "--overlay", tmp_path / "a.png")
    assert "2 faces, and tracked the largest" in capsys.readouterr().out
    assert cv2.imread(str(tmp_path / "a.png")).shape == (270, 720, 3)


def test_a_video_with_no_mouth_is_refused_and_an_older_result_is_kept(tmp_path):
    wall = write_video(tmp_path / "wall.mp4", np.full((5, 48, 64), 90, np.uint8))
    (tmp_path / "a.npz").write_bytes(b"older")
    with pytest.raises(InputError, match=r"wall\.mp4: no face or mouth"):
        run(track, wall, "--out", tmp_path / "a.npz")
    assert (tmp_path / "a.npz").read_bytes() == b"older"


def test_the_input_is_never_overwritten(video, tmp_path):
    content = video.read_bytes()
    with pytest.raises(InputError, match="overwrite the input"):
        run(track, video, "--out", tmp_path / "a.npz", "--overlay", video)
    with pytest.raises(InputError, match=r"ends in \.npz"):
        run(track, video, "--out", video)
    assert video.read_bytes() == content


def test_the_shipped_model_is_small_and_credits_its_data():
    assert SHIPPED_MODEL.stat().st_size < 2_000_000
    header = SHIPPED_MODEL.read_bytes()[:10_000]
    assert b"GRID" in header
    assert b"Government Printing Office" in header


def test_a_lip_model_of_format_1_keeps_its_weights_and_gains_the_shipped_finder():
    own, _ = read_tensors(FORMER_MODEL, "lip model", 1)
    finder = load_lip_model().finder.state_dict(prefix="finder.")
    opened = dict(load_lip_model(FORMER_MODEL).state_dict())
    torch.testing.assert_close(opened, own | finder, rtol=0, atol=0)


def test_bad_model_files_are_refused_with_the_cause(tmp_path):
    path = tmp_path / "lips.safetensors"
    spoilers = {
        "no such file": lambda: None,
        "cut short": lambda: path.write_bytes(SHIPPED_MODEL.read_bytes()[:-100]),
        "newer format": lambda: write_tensors(path, "lip model", 3, {}, {}),
        "holds no lip model": lambda: write_tensors(path, "model", 1, {}, {}),
        "damaged": lambda: write_tensors(path, "lip model", 1, {}, {}),
    }
    for cause, spoil in spoilers.items():
        spoil()
        with pytest.raises(InputError, match=cause):
            load_lip_model(path)


def test_a_model_is_trained_from_labelled_and_unlabelled_clips(tmp_path, capsys):
    for speaker in ("ann", "bob"):
        (tmp_path / speaker).mkdir()
        write_video(tmp_path / speaker / "a.mp4", CLIP.images)
    outer = CLIP.outer[:, ::2].copy()
    outer[:2] = np.nan
    np.savez(tmp_path / "ann/a.npz", outer=outer, inner=CLIP.inner)
    np.savez(f"{tmp_path}.npz", outer=outer)  # which makes it no folder of photographs
    run(train_lips, tmp_path, "--out", tmp_path / "own.safetensors", "--steps", 2)
    report = capsys.readouterr().err
    assert f"{len(outer) - 2} labelled frames" in report
    assert " 0 snakes" not in report
    assert load_lip_model(tmp_path / "own.safetensors").outlines.dim == 5


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"outer": CLIP.outer}, "outer and inner"),
        ({"outer": CLIP.outer[:3], "inner": CLIP.inner[:3]}, "contours for 3"),
        ({"outer": CLIP.outer[:, 1:], "inner": CLIP.inner}, "an even number"),
        ({"outer": 0 * CLIP.outer, "inner": CLIP.inner}, "no frame has usable"),
    ],
)
def test_bad_contour_files_are_refused(tmp_path, arrays, cause):
    (tmp_path / "ann").mkdir()
    write_video(tmp_path / "ann/a.mp4", CLIP.images)
    np.savez(tmp_path / "ann/a.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        run(train_lips, tmp_path, "--out", tmp_path / "own.safetensors")


@pytest.fixture
def album(tmp_path):
    """A folder of two photographs, and the arrays that describe them."""
    image, *labels = photograph()
    (tmp_path / "faces v1.2").mkdir()
    for name in ("José.JPG", "b.png"):
        Image.fromarray(image).save(tmp_path / "faces v1.2" / name)
    arrays = {k: np.array([v, v]) for k, v in zip(("outer", "inner", "mesh"), labels, strict=True)}
    return tmp_path / "faces v1.2", arrays | {"names": ["José", "b.png"]}


def test_photographs_train_the_lips_and_the_finder_and_a_seed_repeats_it(album, tmp_path, capsys):
    folder, arrays = album
    np.savez(f"{folder}.npz", **arrays)
    paths = [tmp_path / f"{name}.safetensors" for name in ("kept", "new", "again")]
    for path, flags in zip(paths, ([], ["--finder"], ["--finder"]), strict=True):
        run(train_lips, folder, "--out", path, "--steps", 2, *flags)
    assert "2 photographs" in capsys.readouterr().err
    shipped, kept, new = (load_lip_model(p).finder.head.weight for p in (SHIPPED_MODEL, *paths[:2]))
    assert torch.equal(kept, shipped)
    assert not torch.equal(new, shipped)
    assert paths[1].read_bytes() == paths[2].read_bytes()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"names": None}, "strings called names"),
        ({"names": ["José"]}, "1 names, but contours for 2"),
        ({"names": ["José", "../c"]}, "no photograph is named ../c"),
        ({"mesh": np.zeros((2, 68, 3))}, "mesh must be"),
        ({"mesh": np.zeros((2, 478, 3))}, "both must be in pixels"),
        ({"mesh": None, "outer": CLIP.outer[:2] + 900}, "outside its photograph"),
        ({"confidence": np.ones(3)}, "confidence must be"),
        ({"mesh": None}, "--finder needs"),
    ],
)
def test_bad_labels_of_photographs_are_refused(album, tmp_path, change, cause):
    folder, arrays = album
    np.savez(f"{folder}.npz", **{k: v for k, v in (arrays | change).items() if v is not None})
    with pytest.raises(InputError, match=cause):
        run(train_lips, folder, "--out", tmp_path / "own.safetensors", "--finder")
