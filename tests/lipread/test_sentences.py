"""Sentences from sound, lips and both. The corpus is synthetic: this tests code, not accuracy."""

import copy
import csv
import json
import shutil

import numpy as np
import pytest
import torch
from support.runs import command, evaluate, refusal, train, write_manifest
from support.sentences import WORDS, synthetic_sentences
from support.sounds import RATE, sentence_manifest, utterance, write_sound
from support.videos import write_video
from torch.testing import assert_close

import hmm
from lipread.corpora import Clip
from lipread.errors import InputError
from lipread.features import FeatureCache
from lipread.prediction.model_file import read_model
from lipread.recognisers import best
from lipread.recognisers.sentences.alignment import align
from lipread.recognisers.sentences.examples import held_out
from lipread.recognisers.sentences.fusion import sound_weight
from lipread.recognisers.sentences.grammars import Grammar
from lipread.sound.noise import Noise

SMALL = "model.hidden=[64]", "model.epochs=6", "model.states=4"
SAID = ["lay", "white", "soon"]


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return sentence_manifest(tmp_path_factory.mktemp("sentences"))


@pytest.fixture(scope="module")
def run(manifest):
    folder = manifest.parent / "run"
    command("train", "experiment=grid_av", f"data.root={manifest}", f"run_dir={folder}", *SMALL)
    return folder


@pytest.fixture(scope="module")
def pipeline(run):
    return read_model(run).pipelines[0]


def test_predict_reads_a_sentence(run, tmp_path):
    samples, images = utterance(SAID, np.random.default_rng(1))
    clip = write_sound(tmp_path / "new.mkv", samples, images=images)
    (answer,) = json.loads(command("predict", run, clip, "--json"))
    assert (answer["label"], answer["confidence"]) == (" ".join(SAID), None)


def read(pipeline, path):
    return best(pipeline([Clip(path)])[0]).split()


def test_a_run_reports_word_error_and_its_saved_model_gives_it_again(run):
    metrics = json.loads((run / "metrics.json").read_text())
    assert (metrics["word_error_rate"], metrics["words"], metrics["clips"]) == (0, 30, 10)
    assert evaluate(run) == metrics
    assert "0 substituted, 0 inserted and 0 deleted" in command("evaluate", run)


def test_the_lips_rescue_the_words_in_noise(manifest, run, tmp_path):
    alone = tmp_path / "sound"
    overrides = "features=acoustic", "model=sentences", "protocol=holdout"
    assert train(manifest, alone, *overrides, *SMALL)["word_error_rate"] == 0
    more = sentence_manifest(tmp_path / "more", count=150)  # ten sentences would prove too little
    comparison = evaluate(alone, run, "--manifest", more, "--noise", "car", "--snr", "-35")
    heard, both = (figures["word_error_rate"] for figures in comparison["runs"])
    assert both < 0.25 < heard
    assert comparison["difference"] == pytest.approx(heard - both)
    assert comparison["p_value"] < 0.05


def test_the_sounds_weight_falls_as_the_noise_rises(manifest, pipeline):
    weights = []
    for snr in 30, -10, -30:
        clip = Clip(manifest.with_name("0.mkv"), noise=Noise("car", snr))
        batch = pipeline.features(next(FeatureCache().batches(pipeline.features, [clip])))
        weights.append(sound_weight(*(stream(batch) for stream in pipeline.recogniser.streams), 1))
    assert weights[0] > weights[1] > weights[2]


@pytest.mark.parametrize(
    ("rate", "change", "starts"),
    [
        (44_100, lambda s: [s, s], (0, 0)),
        (48_000, lambda s: s / 50, (3, 3)),
        (RATE, lambda s: s[round(0.15 * RATE) :], (0, 0.15)),  # it starts after the picture
        (RATE, lambda s: np.r_[np.zeros(2 * RATE), s], (2, 0)),  # and before, in digital silence
    ],
)
def test_other_ways_of_recording_give_the_same_words(pipeline, tmp_path, rate, change, starts):
    samples, images = utterance(SAID, np.random.default_rng(1), rate)
    path = write_sound(tmp_path / "a.mkv", change(samples), rate, images=images, starts=starts)
    assert read(pipeline, path) == SAID


def test_either_stream_carries_on_when_the_other_is_dead(pipeline, tmp_path):
    samples, images = utterance(SAID, np.random.default_rng(1))
    still = write_sound(tmp_path / "still.mkv", samples, images=images[[0] * len(images)])
    assert read(pipeline, still) == SAID
    for sound in 0 * samples, samples[:100]:
        assert (
            read(pipeline, write_sound(tmp_path / "a.mkv", sound, images=images))[::2] == SAID[::2]
        )


def test_a_video_with_no_sound_or_no_mouth_is_refused(pipeline, tmp_path):
    samples, images = utterance(SAID, np.random.default_rng(1))
    with pytest.raises(InputError, match=r"mute.mp4: .*no sound"):
        read(pipeline, write_video(tmp_path / "mute.mp4", images))
    wall = write_sound(tmp_path / "wall.mkv", samples, images=np.zeros((5, 120, 160), np.uint8))
    tracked = copy.deepcopy(pipeline)
    tracked.features.source.mouths.region = "steadied"
    with pytest.raises(InputError, match=r"wall.mkv: no face or mouth"):
        read(tracked, wall)
    assert best(tracked([Clip(wall, label="a spoilt take in a corpus")])[0]).split() == SAID


def test_noise_and_a_still_face_say_nothing(run, tmp_path):
    random = np.random.default_rng(1)
    face = utterance(SAID, random)[1][[0] * 50]
    noises = (level * random.normal(size=2 * RATE) for level in (0, 0.01, 0.2))
    clips = [write_sound(tmp_path / f"{n}.mkv", x, images=face) for n, x in enumerate(noises)]
    assert [a["words"] for a in json.loads(command("predict", run, *clips, "--json"))] == [[]] * 3


def test_sentences_of_a_long_recording_are_read_in_turn(run, tmp_path):
    samples, images = utterance(SAID, np.random.default_rng(1))
    samples = np.pad(samples, (0, 25 * RATE - len(samples)))
    images = images[np.arange(25 * 25).clip(max=len(images) - 1)]
    clip = write_sound(tmp_path / "a.mkv", np.tile(samples, 3), images=np.concatenate([images] * 3))
    words = read_model(run).predict(clip).words
    assert [(word.label.split(), word.start // 24) for word in words] == [
        (SAID, n) for n in range(3)
    ]


def test_a_clip_too_short_for_any_sentence_reads_as_nothing(pipeline, tmp_path):
    path = write_sound(tmp_path / "a.mkv", np.ones(9), images=np.zeros((1, 24, 32), np.uint8))
    assert read(pipeline, path) == []


def test_a_clip_scores_the_same_alone_and_in_a_batch(manifest, pipeline):
    clips = [Clip(manifest.with_name(f"{number}.mkv")) for number in range(4)]
    assert_close(pipeline(clips), [pipeline([clip])[0] for clip in clips], rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    "overrides",
    [
        ["experiment=paper_delta_av", "features.lips.region=frame"],
        ["experiment=paper_scores", "features.lips.region=frame"],
        ["features=lips", "features.interpolation=manifold", "model=sentences", "protocol=holdout"],
    ],
)
def test_the_other_systems_train_and_load(manifest, tmp_path, overrides):
    metrics = train(manifest, tmp_path / "run", *overrides, *SMALL)
    assert metrics["word_error_rate"] < 0.25
    assert evaluate(tmp_path / "run") == metrics


def test_a_word_loop_reads_sound_files_and_keeps_test_noise_out_of_training(tmp_path):
    manifest = sentence_manifest(tmp_path, pictures=False, loop=True)
    noise = write_sound(tmp_path / "noise.wav", np.sin(np.arange(RATE) ** 2))
    overrides = "model=sentences", "protocol=holdout", *SMALL
    mistyped = "+features.recordings=nois.wav"  # which must not take up the run's folder
    assert "nois.wav: no such" in refusal(train, manifest, tmp_path / "run", *overrides, mistyped)
    metrics = train(manifest, tmp_path / "run", *overrides, f"+features.recordings={noise}")
    assert metrics["word_error_rate"] < 0.15
    assert "other noise" in refusal(evaluate, tmp_path / "run", "--noise", noise, "--snr", "0")


def test_arrays_can_be_sentences_and_a_short_one_is_left_out(tmp_path):
    x, lengths, transcripts, _ = synthetic_sentences(50)
    lengths[1], rows = 1, []
    for n, said in enumerate(transcripts):
        np.save(tmp_path / f"{n}.npy", x[n, : lengths[n]])
        split = "train" if n % 5 else "test"
        rows.append({"path": f"{n}.npy", "speaker": "a", "label": " ".join(said), "split": split})
    manifest, options = write_manifest(tmp_path / "clips.csv", rows), ("model=sentences", *SMALL)
    assert train(manifest, tmp_path / "run", "protocol=holdout", *options)["word_error_rate"] < 0.2


def test_a_manifest_with_no_split_trains_one_model_on_all_its_clips(manifest, tmp_path):
    rows = list(csv.DictReader(manifest.read_text().splitlines()))[:4]
    rows = [row | {"path": manifest.with_name(row["path"]), "split": ""} for row in rows]
    train(
        write_manifest(tmp_path / "four.csv", rows), tmp_path / "run", "experiment=grid_av", *SMALL
    )
    assert evaluate(tmp_path / "run", "--manifest", manifest)["words"] == 30


def test_grids_own_layout_trains_sound_and_lips_under_a_given_grammar(manifest, tmp_path):
    (tmp_path / "s7").mkdir()
    for number, name in enumerate(["bbaf2n", "bbaf2s", "lbaf2n", "lbaf2s"]):
        shutil.copy(manifest.with_name(f"{number}.mkv"), tmp_path / f"s7/{name}.mkv")
    slots = "model.grammar=[bin lay set, blue, at, f, two, now soon]"
    command("train", "data=grid", f"data.root={tmp_path}", f"run_dir={tmp_path}/run", slots, *SMALL)
    metrics = evaluate(tmp_path / "run")
    assert (metrics["words"], metrics["insertions"]) == (6, 0)
    assert len(read_model(tmp_path / "run").pipelines[0].recogniser.grammar().slots) == 6
    assert "name: audiovisual" in (tmp_path / "run/config.yaml").read_text()


def test_alignment_finds_the_words_from_transcripts_alone():
    x, lengths, transcripts, spans = synthetic_sentences(60)
    lexicon = hmm.Lexicon(WORDS, 3, 3)
    states = align(lexicon, x, lengths, transcripts).states
    right = [
        int(state) in lexicon.span(lexicon.index(word))
        for path, said, times in zip(states, transcripts, spans, strict=True)
        for word, (start, end) in zip(said, times, strict=True)
        for state in path[start:end]
    ]
    assert np.mean(right) > 0.9


def grammar(setting, *transcripts):
    said = [text.split() for text in transcripts]
    module = Grammar(setting, sorted({word for words in said for word in words}))
    module.fit(said)
    return module()


def test_slots_are_learned_only_where_the_transcripts_show_them():
    assert grammar("auto", "a c", "b d") == hmm.slot_grammar(["a b", "c d"])
    assert grammar("auto", "a b", "b a").repeat
    assert grammar("auto", "a b", "a b c").repeat
    assert grammar("loop", "a c", "b d").repeat


def test_given_slots_drop_unsaid_words_and_must_allow_the_transcripts():
    assert grammar(["a z", [1, "a"]], "a 1", "a a") == hmm.slot_grammar(["a", "1 a"])
    with pytest.raises(InputError, match="does not allow the transcript 'b a'"):
        grammar(["a", "b"], "a b", "b a")
    with pytest.raises(ValueError, match="no slot of the grammar has the word 'B'"):
        grammar(["a", "b"], "a B")
    with pytest.raises(ValueError, match="auto, loop or a list"):
        grammar("slots", "a")


def test_a_rare_words_sentences_are_never_held_out():
    transcripts = [["a", f"rare{n}"] for n in range(15)] + [["a", "b"]] * 15
    assert [int(part.sum()) for part in held_out(transcripts).split(15)] == [0, 3]
    assert held_out(transcripts[:2]).tolist() == [True, False]


def test_copies_of_the_sound_and_the_lips_are_made_in_training_only(manifest, pipeline):
    clips = [Clip(manifest.with_name(f"{number}.mkv"), label=str(number)) for number in range(2)]
    (batch,) = FeatureCache().batches(pipeline.features, clips)
    clean = pipeline.features(batch)
    noisy = pipeline.features.train()(batch)
    pipeline.eval()
    assert noisy.labels == ["0"] * 6 + ["1"] * 6
    assert_close(noisy.rows(noisy.views == 0).x, clean.x, rtol=0, atol=1e-4)
    lips, warped = noisy.x[0, :, 13:], noisy.x[1:6, :, 13:]
    assert 0 < (warped - lips).norm(dim=(1, 2)).min() < lips.norm() / 2
    assert not torch.allclose(noisy.x[0, :, :13], noisy.x[1, :, :13], atol=0.01)


def test_the_lips_alone_have_copies_that_keep_their_clips_label_and_length(manifest, pipeline):
    clips = [Clip(manifest.with_name(f"{number}.mkv"), label=str(number)) for number in range(2)]
    lips = copy.deepcopy(pipeline.features.lips)
    (batch,) = FeatureCache().batches(lips, clips)
    clean, copied = lips(batch), lips.train()(batch)
    assert copied.labels == ["0"] * 6 + ["1"] * 6
    assert len(copied.speakers) == 12
    assert torch.equal(copied.lengths, clean.lengths[copied.clips])
    assert torch.equal(copied.rows(copied.views == 0).x, clean.x)
