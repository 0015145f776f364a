"""Batches, projections and the descriptors of a mouth."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from lipread.features.appearance import paced
from lipread.features.batches import ClipBatch, merged, spooled
from lipread.features.descriptors import flow, levels, oriented_gradients, ridges
from lipread.features.projections import Discriminant, PrincipalComponents


def clip(frames, label="a", width=3):
    times = (0.1 + torch.rand(frames)).cumsum(0)
    return ClipBatch(
        **ClipBatch.of_views([(torch.randn(frames, width), times)]).tensors(), labels=[label]
    )


@given(st.lists(st.integers(1, 12), min_size=1, max_size=4))
def test_a_batch_interpolates_each_sequence_as_numpy_does(lengths):
    (batch,), at = merged(map(clip, lengths), 10**6), 12 * torch.rand(len(lengths), 9) - 1
    for found, x, times, n, wanted in zip(
        batch.at(at), batch.x, batch.times, lengths, at, strict=True
    ):
        np.testing.assert_allclose(found[:, 0], np.interp(wanted, times[:n], x[:n, 0]), atol=1e-5)


def test_spooled_batches_come_back_whole_each_time(tmp_path):
    batches = list(merged([clip(n, str(n)) for n in range(1, 20)], numbers=100))
    assert 3 < len(batches) < 19
    with (tmp_path / "spool").open("w+b") as file:
        stream = spooled(iter(batches), file)
        for _ in range(2):
            assert_close([b.tensors() for b in stream], [b.tensors() for b in batches])
        assert [label for b in stream for label in b.labels] == [str(n) for n in range(1, 20)]


def test_principal_components_in_chunks_are_the_svd():
    x = torch.randn(500, 6) * torch.arange(1, 7) + 1000
    principal = PrincipalComponents(3)
    principal.fit(x.split(70))
    u, s, _ = torch.linalg.svd(x.double() - x.double().mean(0), full_matrices=False)
    assert_close(principal(x).abs(), (u * s)[:, :3].abs().float(), rtol=0, atol=2e-3)


def test_the_discriminant_keeps_the_quiet_direction_that_tells_words_apart():
    clips = [clip(20, "ab"[n % 2], width=6) for n in range(200)]
    for one in clips:
        one.x.mul_(torch.tensor([1, 2, 2, 2, 2, 2]))[..., 0].add_(one.labels == ["a"])
    discriminant = Discriminant(components=6, dimensions=1)
    discriminant.fit(list(merged(clips, 5000)), ["a", "b"])
    direction = discriminant.principal.matrix @ discriminant.projection.matrix[:6]
    assert scipy.linalg.subspace_angles(direction, np.eye(6, 1))[0] < 0.25


@pytest.mark.parametrize("describe", [levels, oriented_gradients, ridges, flow])
def test_a_mouth_and_its_mirror_image_are_described_alike(describe):
    images = torch.randn(2, 9, 24, 32)
    assert_close(describe(images.flip(-1)), describe(images))
    assert not torch.allclose(describe(images.flip(-2)), describe(images), atol=0.03)


def test_flow_follows_a_texture_that_slides_down():
    rows, columns = torch.arange(36.0)[:, None], torch.arange(48.0)
    frames = [(0.5 * (rows - 0.3 * t)).sin() + (0.6 * columns).sin() for t in range(6)]
    across, down = flow(torch.stack(frames)[None]).view(6, 2, 8, 4)[:, :, 2:-2].mean((2, 3)).T
    assert_close(across, torch.zeros(6), rtol=0, atol=0.03)
    assert_close(down.abs(), 0.3 * torch.arange(6), rtol=0.15, atol=0)


@given(st.lists(st.sampled_from([1 / 120, 1 / 60, 1 / 30, 1 / 25, 1 / 15, 0.2]), max_size=40))
def test_frames_are_paced_alike_at_any_rate(gaps):
    times = torch.tensor([0, *gaps], dtype=torch.float64).cumsum(0)
    even = paced(times)
    assert ((even.diff() > 0.015) & (even.diff() < 0.08)).all()
    assert even[0] == 0 <= times[-1] - even[-1] < 0.04


def test_covariances_from_some_of_the_views_give_nearly_the_same_projection(monkeypatch):
    def views(word):
        x = torch.randn(20, 6) + word * torch.linspace(-1, 1, 20)[:, None] * torch.eye(6)[word]
        pairs = [(x + 0.3 * torch.randn(20, 6), torch.arange(20) / 25) for _ in range(5)]
        return replace(ClipBatch.of_views(pairs), labels=[str(word)] * 5)

    batches, planes = list(merged([views(n % 3) for n in range(300)], 50_000)), []
    for frames in 10**9, 6000:
        monkeypatch.setattr("lipread.features.projections._SAMPLED_FRAMES", frames)
        discriminant = Discriminant(components=6, dimensions=2)
        discriminant.fit(batches, ["0", "1", "2"])
        planes.append(discriminant(batches[0]).x.flatten(0, 1))
    assert 1e-4 < scipy.linalg.subspace_angles(*planes).max() < 0.05


def test_the_discriminant_is_scipys_on_frames_at_uneven_times():
    clips = [clip(5 + n % 9, "abc"[n % 3], width=3) for n in range(60)]
    discriminant = Discriminant(components=3, dimensions=2, ridge=0)
    discriminant.fit(list(merged(clips, 500)), ["a", "b", "c"])
    x = np.concatenate(
        [torch.cat([c.x, c.at(c.times + 0.04) - c.at(c.times - 0.04)], 2)[0] for c in clips]
    )
    parts = [(c.shares[0] * 7).long().clamp(max=6) + 7 * "abc".index(c.labels[0]) for c in clips]
    members = np.eye(21)[np.concatenate(parts)]
    means = members @ np.linalg.lstsq(members, x)[0]
    _, axes = scipy.linalg.eigh(np.cov(means.T), np.cov((x - means).T))
    found = np.concatenate([discriminant(c).x[0] for c in clips])
    assert scipy.linalg.subspace_angles(found, (x - x.mean(0)) @ axes[:, -2:]).max() < 0.01
