"""The feature cache: damage, its size, workers, and clips that cannot be read."""

import os

import numpy as np
import pytest
import torch
from lipread.configs import option
from support.runs import array_corpus

from lipread.corpora import Clip
from lipread.errors import InputError
from lipread.features import FeatureCache, build_features


@pytest.fixture
def features():
    return build_features(option("features", "arrays"))


def clips_in(folder, **options):
    return [Clip(folder / row["path"]).identified() for row in array_corpus(folder, **options)]


def values(cache, features, clips):
    return torch.cat([take.batch.x[0] for take in cache.takes(features, clips)])


def test_an_entry_with_a_zeroed_block_is_made_again(features, tmp_path):
    clips = clips_in(tmp_path, takes=1)
    wanted = values(FeatureCache(tmp_path / "cache"), features, clips)
    for path in (tmp_path / "cache").rglob("*.safetensors"):
        content = path.read_bytes()
        path.write_bytes(content[:-300] + bytes(100) + content[-200:])
    assert torch.equal(values(FeatureCache(tmp_path / "cache"), features, clips), wanted)


def test_beyond_its_limit_the_entries_used_longest_ago_go(features, tmp_path):
    first, second, third = (clips_in(tmp_path / str(seed), seed=seed) for seed in range(3))

    def kept(clips):
        names = {path.stem for path in tmp_path.rglob("*.safetensors")}
        return np.mean([clip.digest in names for clip in clips])

    FeatureCache(tmp_path).fill(features, first + second)
    size = sum(path.stat().st_size for path in tmp_path.rglob("*.safetensors"))
    for path in tmp_path.rglob("*.safetensors"):
        os.utime(path, (0, 0))
    FeatureCache(tmp_path).fill(features, first)
    FeatureCache(tmp_path, gigabytes=1.1e-9 * size).fill(features, third)
    assert (kept(first), kept(third)) == (1, 1)
    assert kept(second) < 0.3


def test_workers_give_the_same_takes_and_every_bad_clip_is_named(features, tmp_path, threads):
    clips = clips_in(tmp_path, takes=8)
    wanted, cache = values(FeatureCache(), features, clips), FeatureCache()
    threads(2)
    cache.fill(features, clips)
    assert torch.equal(values(cache, features, clips), wanted)

    clips[5].path.write_text("notes")
    np.save(clips[40].path, np.full((3, 4), 1e40))
    np.save(clips[70].path, np.eye(3))
    with pytest.raises(InputError, match=r"/5.npy: not a.*/40.npy: .*large.*/70.npy: 3 features"):
        FeatureCache().fill(features, clips)
