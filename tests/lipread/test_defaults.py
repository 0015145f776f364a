"""The settings that follow the corpus."""

from pathlib import Path

import pytest
from lipread.configs import option

from lipread.corpora import Clip
from lipread.experiment.defaults import settings_for


def clips(suffix, speakers="ab", takes=6):
    return [Clip(Path(f"x{suffix}"), s, word) for s in speakers for word in "xy" * takes]


@pytest.mark.parametrize(("suffix", "name"), [(".wav", "sound"), (".npy", "arrays")])
def test_features_follow_the_kind_of_clip(suffix, name):
    settings = settings_for(clips(suffix), ["model=diffnet", "for_use=false"])
    assert settings["features"] == option("features", name)
    assert settings["model"] == option("model", "diffnet")


def test_the_model_follows_the_corpus_unless_it_is_named():
    rule = "auto_model.array='${if:${few_takes},hmm,sentences}'"
    few = settings_for(clips(".npy", takes=2), [rule, "model.states=3"])["model"]
    assert few == option("model", "hmm") | {"states": 3}
    many = settings_for(clips(".npy"), ["auto_model.array=sentences"])["model"]
    assert many == option("model", "sentences")
    assert settings_for(clips(".npy"), [rule, "model=hmm_mlp"])["model"]["name"] == "hmm_mlp"


def test_a_chosen_model_chooses_its_features():
    settings = settings_for(clips(".wav"), ["auto_model.sound=sentences"])
    assert settings["features"]["name"] == "acoustic"


@pytest.mark.parametrize("model", ["model=diffnet", "auto_model.sound=diffnet"])
def test_few_takes_change_only_what_the_user_left_alone(model):
    usual, few = option("model", "diffnet"), clips(".wav", takes=2)
    settings = settings_for(few, [model, f"model.hidden={usual['hidden']}"])["model"]
    assert settings["hidden"] == usual["hidden"]
    assert settings["leak"] != usual["leak"]
    assert settings_for(few, [model, "features=sound"])["model"] == usual


@pytest.mark.parametrize("plus", ["", "+"])
def test_one_speaker_changes_only_what_the_user_left_alone(plus):
    rule = "+one_speaker.sound={values:5,dimensions:7}"
    settings = settings_for(clips(".wav", "a"), [rule, f"{plus}features.values=6", "for_use=false"])
    assert settings["features"] == option("features", "sound") | {"values": 6, "dimensions": 7}
