"""Manifests as people save them, folder layouts and the public corpora."""

import re
from collections import Counter

import cv2
import numpy as np
import pytest
import scipy.io
from hypothesis import example, given
from hypothesis import strategies as st
from support.runs import array_corpus
from support.sounds import RATE, click, write_sound
from support.videos import write_video

from lipread.corpora import load_corpus
from lipread.corpora.labels import label_folder, tidy
from lipread.errors import InputError

CLEAN = "path,speaker,label\nsub/0.npy,01,no\nsub/1.npy,1,NA\nsub/2.npy,1_2,null\nsub/3.npy,1,é\n"


def load(name, root):
    return load_corpus({"name": name, "root": root}, cache=None)


@pytest.fixture
def manifest(tmp_path):
    array_corpus(tmp_path / "sub", speakers="a", takes=2)

    def read(text, encoding="utf-8"):
        (tmp_path / "clips.csv").write_bytes(text.encode(encoding))
        return load("manifest", tmp_path / "clips.csv")

    return read


def test_speakers_and_labels_stay_text(manifest):
    assert [(clip.speaker, clip.label) for clip in manifest(CLEAN)] == [
        ("01", "no"), ("1", "NA"), ("1_2", "null"), ("1", "é"),
    ]  # fmt: skip


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("path,speaker,label", "Path,SPEAKER,Label"),
        CLEAN.replace(",", " , ").replace("no", '"no"'),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",notes,\n"),
        "My clips; May 2026\n\n" + CLEAN,
        CLEAN.replace("/", "\\"),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace("no", "no\u200b"),
        CLEAN.replace("label", "label,notes").replace("no\n", 'no,"two\nlines, or more"\n'),
        CLEAN.rstrip(),
    ],
)
def test_a_manifest_as_people_save_it_is_the_clean_one(manifest, text):
    assert manifest(text) == manifest(CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        (CLEAN.replace("label", "word"), "no header"),
        (CLEAN.splitlines()[0], "found no clips"),
        (CLEAN.replace("null", ""), "line 4: the label is empty"),
        (CLEAN.replace("null", "yes, please"), "line 4: more cells"),
        (CLEAN.replace("NA", '"NA'), "line 3: the label .* quote left open"),
        (CLEAN.replace("label", "label,notes").replace("NA", 'NA,"dark'), "line 3: a quote"),
        (CLEAN.replace("NA", "\x1b[32mNA"), "line 3: the label holds"),
        (CLEAN.replace("label", "label,label"), "two columns"),
        (CLEAN + "sub/0.npy,2,no\n", "same clip under two speakers"),
        (CLEAN + "sub/0.npy,01,yes\n", "same clip under two labels"),
        (CLEAN + "clips.csv,01,yes\n", "different kinds"),
    ],
)
def test_a_bad_manifest_is_refused(manifest, text, message):
    with pytest.raises(InputError, match=message):
        manifest(text)


def test_a_curled_apostrophe_makes_no_new_word(manifest):
    clips = manifest(CLEAN.replace("no", "don't").replace("NA", "don’t"))
    assert clips[0].label == clips[1].label == "don't"


def test_labels_that_differ_only_in_case_stay_apart_and_are_pointed_out(manifest, capsys):
    assert len({clip.label for clip in manifest(CLEAN.replace("NA", "No"))}) == 4
    assert "'No' and 'no' count as two labels" in capsys.readouterr().err


@pytest.mark.parametrize("title", ["Sound Path", "SoundPath", "sound-path"])
def test_the_sound_column_is_found_however_it_is_titled(manifest, title):
    (clip,) = manifest(f"path,label,{title}\nsub/0.npy,no,sub/1.npy\n")
    assert clip.sound.name == "1.npy"


def test_another_encoding_is_refused_by_name(manifest):
    with pytest.raises(InputError, match="save it as CSV UTF-8"):
        manifest(CLEAN, "cp1252")


def test_a_huge_manifest_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(2**30)
    with pytest.raises(InputError, match="limit"):
        load("manifest", tmp_path / "huge.csv")


def test_three_missing_files_among_500_are_all_named(manifest):
    names = [f"gone{n}.npy" if n in (7, 250, 499) else "sub/0.npy" for n in range(500)]
    with pytest.raises(InputError, match=r"3 of 500 .*gone7.npy.*gone250.npy.*gone499.npy"):
        manifest("path,speaker,label\n" + "".join(f"{name},a,b\n" for name in names))


def test_a_manifest_needs_no_speaker_column(manifest):
    clips = manifest("path,label\nsub/0.npy,no\nsub/1.npy,yes\n")
    assert [(clip.speaker, clip.label) for clip in clips] == [("speaker", "no"), ("speaker", "yes")]


def write_image(path, shape=(6, 8), suffix=".png"):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = np.random.default_rng(list(str(path).encode())).integers(0, 255, shape, np.uint8)
    path.write_bytes(cv2.imencode(suffix, image)[1].tobytes())
    return image


def names(clips):
    return [(clip.speaker, clip.label, len(list(clip.read_frames()))) for clip in clips]


def test_folders_with_and_without_speakers(tmp_path):
    for name in [
        "José/yes/take 1/1.png",
        "José/yes/take 1/2.png",
        "José/no/a/1.png",
        "Bo/no/a/1.png",
    ]:
        write_image(tmp_path / name)
    (tmp_path / "José/yes/.DS_Store").touch()
    write_image(tmp_path / "José/no/cover1.png")
    assert names(load("folders", tmp_path)) == [
        ("Bo", "no", 1),
        ("José", "no", 1),
        ("José", "yes", 2),
    ]
    assert names(load("folders", tmp_path / "José")) == [
        ("speaker", "no", 1),
        ("speaker", "yes", 2),
    ]
    write_image(tmp_path / "maybe/take/1.png")
    with pytest.raises(InputError, match=r"maybe.*every clip"):
        load("folders", tmp_path)


@pytest.mark.parametrize("layout", ["{split}/{word}", "{word}/{split}", "{split}/speaker/{word}"])
def test_folders_called_train_and_test_are_the_split(tmp_path, layout):
    expected = {("speaker", word, split) for word in ("test", "go") for split in ("train", "test")}
    for _, word, split in expected:
        write_image(tmp_path / layout.format(split=split.title(), word=word) / "take/1.png")
    assert {(c.speaker, c.label, c.split) for c in load("folders", tmp_path)} == expected


def test_a_run_among_the_folders_is_no_word_and_an_unread_folder_is_named(tmp_path, capsys):
    for name in "train/a/1.png", "test/a/1.png", "run/confusion.png":
        write_image(tmp_path / name)
    (tmp_path / "stop").mkdir()
    for name in "run/run.json", "stop/take.braw":
        (tmp_path / name).touch()
    assert [clip.label for clip in load("folders", tmp_path)] == ["test", "train"]
    assert "stop: left out" in capsys.readouterr().err


@pytest.mark.parametrize(("suffix", "codec"), [(".mka", "flac"), (".webm", "libopus")])
def test_sound_is_sound_in_any_container_and_is_named_among_pictures(tmp_path, suffix, codec):
    for number, word in enumerate(["no", "yes"]):
        path = label_folder(tmp_path, word) / f"1{suffix}"
        write_sound(path, click(RATE, 0.2 + number / 2), codec=codec)
    assert [clip.kind for clip in load("folders", tmp_path)] == ["sound", "sound"]
    write_image(tmp_path / "stop/take/1.png")
    with pytest.raises(InputError, match=r"stop.take are different kinds"):
        load("folders", tmp_path)


def test_a_video_with_an_unknown_suffix_is_named(tmp_path):
    write_image(tmp_path / "yes/take/1.png")
    write_video(tmp_path / "a.mp4", np.zeros((3, 16, 16), np.uint8)).rename(tmp_path / "yes/2.lrv")
    with pytest.raises(InputError, match=r"2.lrv: a recording with an unknown suffix"):
        load("folders", tmp_path)


@given(st.lists(st.text(st.characters(exclude_categories=["Cs"])).filter(tidy), min_size=1))
@example(["..", ".", "a/b", "a-b", "a\\b", "CON", "nul.txt", "end.", ".hidden", "__MACOSX", "~"])
@example(["Yes", "yes", "YES", "yes 2", "run.json", "𠮷" * 500, "𠮷" * 501, "train", "test"])
def test_any_label_has_a_safe_folder_that_gives_it_back(tmp_path_factory, labels):
    root, labels = tmp_path_factory.mktemp("words"), sorted({tidy(label) for label in labels})
    folders = [label_folder(root, label) for label in labels]
    assert folders == [label_folder(root, label) for label in labels]
    assert len({folder.name.casefold() for folder in folders}) == len(labels)
    for number, folder in enumerate(folders):
        assert folder.parent == root
        assert not re.search(r'[\\:*?"<>|]|[. ]$|^(con|nul)\b(\.|$)', folder.name, re.I)
        np.save(folder / "1.npy", [number])
    assert sorted(clip.label for clip in load("folders", root)) == labels


def test_a_name_that_is_not_utf_8_becomes_text():
    assert tidy(b"s\xed".decode(errors="surrogateescape")) == r"s\xed"


def test_tulips1_tells_frames_from_cepstra(tmp_path):
    for frame in (1, 2, 3):
        for name in ("Anthony11", "Ben42"):
            write_image(tmp_path / f"tulips1.V/raw/{name}.{frame:05}", (75, 100), ".pgm")
            write_image(tmp_path / f"tulips1.A/cepstrals/{name}.{frame:05}", (1, 26), ".pgm")
    clips = load("tulips1", tmp_path)
    assert names(clips) == [("Anthony", "one", 3), ("Ben", "four", 3)]
    assert [frame.time for frame in clips[0].read_frames()] == [0, 1 / 30, 2 / 30]


def test_avletters_is_read_column_by_column(tmp_path):
    video = np.random.default_rng(0).integers(0, 255, (4, 60, 80), np.uint8)
    columns = np.stack([frame.T.ravel() for frame in video], 1)
    (tmp_path / "Lips").mkdir()
    scipy.io.savemat(tmp_path / "Lips/Q3_Anya-lips.mat", {"vid": columns, "siz": [60, 80, 4]})
    (clip,) = load("avletters", tmp_path)
    assert (clip.speaker, clip.label, clip.split) == ("Anya", "Q", "test")
    assert np.array_equal([frame.image for frame in clip.read_frames()], video)


def test_miracl_leaves_out_depth_maps_and_phrases(tmp_path):
    for name in [
        "words/10/01/color_001.png",
        "words/10/01/depth_001.png",
        "phrases/01/01/color_001.png",
    ]:
        write_image(tmp_path / "F01" / name)
    assert names(load("miracl", tmp_path)) == [("F01", "Web", 1)]


@pytest.mark.parametrize(("name", "shape"), [("avletters", (10, 26, 3)), ("miracl", (15, 10, 10))])
def test_the_real_corpora_are_whole(corpora, name, shape):
    takes = Counter((clip.speaker, clip.label) for clip in load(name, corpora / name))
    speakers, words = (set(column) for column in zip(*takes, strict=True))
    assert (len(speakers), len(words), *set(takes.values())) == shape
