"""Every extractor and recogniser keeps the contracts that users can hold their own to."""

import numpy as np
import pytest
import torch
from lipread.configs import option
from support.runs import array_corpus
from support.sounds import utterance, write_sound
from support.videos import write_video

from lipread.corpora import Clip
from lipread.recognisers import WordRecogniser
from lipread.synthetic import render_clip
from lipread.testing import check_features, check_recogniser


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("clips"), np.random.default_rng(0)
    found = {"mouths": [], "both": []}
    for word, spoken in ("one", ["bin"]), ("two", ["red", "soon"]):
        video = write_video(folder / f"{word}.mp4", render_clip(0, 11, word, 0).images)
        samples, images = utterance(spoken, random)
        found["mouths"].append(Clip(video, label=word))
        found["both"].append(
            Clip(write_sound(folder / f"{word}.mkv", samples, images=images), label=word)
        )
    rows = array_corpus(folder, speakers="a", takes=1)
    return found | {"arrays": [Clip(folder / row["path"], label=row["label"]) for row in rows]}


@pytest.mark.parametrize(
    ("name", "kind"),
    [(name, "mouths") for name in ("appearance", "mouths", "pixels", "shape_intensity", "lips")]
    + [(name, "both") for name in ("sound", "acoustic", "audiovisual")]
    + [(name, "arrays") for name in ("arrays", "raw_arrays")],
)
def test_features(clips, device, name, kind):
    check_features(option("features", name), clips[kind], device)


@pytest.mark.parametrize(
    "name", ["diffnet", "diffnet_paper", "diffnet_series", "hmm", "hmm_mlp", "sentences"]
)
def test_recognisers(device, name):
    check_recogniser(option("model", name), device)


class NearestMean(WordRecogniser):
    def __init__(self, width, words, fault=None):
        super().__init__(width, words)
        self.fault, means = fault, torch.zeros(len(words), width)
        self.register_buffer("means", means, persistent=fault != "unsaved")

    def fit(self, batches, generator, group=None):
        for batch in batches:
            self.means.index_reduce_(0, batch.targets(self.words), self.summary(batch), "mean")
        return [0.0]

    def summary(self, batch):
        x = batch.x if self.fault == "padding" else batch.x * batch.mask[..., None]
        return x.sum(1) / batch.lengths[:, None]

    def forward(self, batch):
        noise = 0.02 * torch.rand(1) * (self.fault == "random")
        return noise - torch.cdist(self.summary(batch), self.means)


@pytest.mark.filterwarnings("ignore:index_reduce")
@pytest.mark.parametrize(
    ("fault", "promise"), [("unsaved", "state_dict"), ("padding", "padding"), ("random", "same")]
)
def test_the_contract_catches_a_faulty_recogniser(monkeypatch, fault, promise):
    monkeypatch.setattr("lipread.common.settings.resolve_target", lambda _: NearestMean)
    check_recogniser({"_target_": "mine.NearestMean"})
    with pytest.raises(AssertionError, match=promise):
        check_recogniser({"_target_": "mine.NearestMean", "fault": fault})
