"""RASTA-PLP, stage by stage, against SciPy and against rastamat's references."""

import numpy as np
import pytest
import scipy.io
import scipy.linalg
import scipy.signal
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from lipread.sound.plp import RastaPLP, cepstra, rasta_filter
from lipread.sound.reading import read_sound


def babble(seconds=1.5, rate=16_000):
    """Noise through a resonance that changes every tenth of a second."""
    random, pieces = np.random.default_rng(0), []
    for hertz in random.uniform(300, 3000, round(10 * seconds)):
        poles = [1, -1.9 * np.cos(2 * np.pi * hertz / rate), 0.9025]
        pieces.append(scipy.signal.lfilter([0.003], poles, random.normal(size=rate // 10)))
    return np.concatenate(pieces)


def tensor(samples):
    return torch.tensor(samples, dtype=torch.float32)


@pytest.mark.parametrize("name", ["7_jackson_0", "grid_s1_bbaf2n_16k"])
def test_each_stage_agrees_with_rastamat(corpora, name):
    references = scipy.io.loadmat(corpora / f"rasta/{name}.mat")
    rate = int(references["sr"].item())
    samples, plp = tensor(read_sound(corpora / f"rasta/{name}.wav", rate)), RastaPLP(rate)
    bands = plp.bands(plp.power(samples))
    loudness = plp.loudness(rasta_filter(bands.log()).exp())
    a, error = plp.predictor(loudness)
    stages = {
        "pspec": plp.power(samples),
        "aspec": bands,
        "rasta_logspec": rasta_filter(bands.log()),
        "postspec": loudness,
        "rasta_spec8": error[:, None] / torch.fft.rfft(a, 2 * bands.shape[1] - 2).abs() ** 2,
        "rasta_cep8": plp(samples),
        "plp_cep12": RastaPLP(rate, order=12, rasta=False)(samples),
    }
    for stage, found in stages.items():
        tolerance = 5e-3 if stage == "pspec" else 1e-4  # float32, over 100 dB of range
        np.testing.assert_allclose(found.T, references[stage], tolerance, 2e-5, err_msg=stage)


@given(st.integers(1, 700))
def test_the_rasta_filter_is_scipys(frames):
    x = torch.randn(frames, 2, dtype=torch.float64)
    slopes = scipy.signal.lfilter([0.2, 0.1, 0, -0.1, -0.2], 1, x, axis=0)
    slopes[:4] = 0
    assert_close(rasta_filter(x).numpy(), scipy.signal.lfilter([1], [1, -0.94], slopes, axis=0))


@given(st.integers(1, 16))
def test_the_predictor_solves_the_normal_equations_and_gives_its_own_cepstrum(order):
    spectrum = 0.2 + torch.rand(1, 21, dtype=torch.float64)
    a, error = RastaPLP(16_000, order).predictor(spectrum)
    lags = np.fft.irfft(spectrum[0])
    expected = scipy.linalg.solve_toeplitz(lags[:order], -lags[1 : order + 1])
    np.testing.assert_allclose(a[0, 1:], expected, atol=1e-6)
    cepstrum = np.fft.irfft(np.log(float(error) / abs(np.fft.rfft(a[0], 4096)) ** 2))[: order + 1]
    lifter = np.arange(order + 1).clip(1) ** 0.6
    np.testing.assert_allclose(cepstra(a, error)[0], lifter * cepstrum, atol=1e-6)


@pytest.mark.parametrize("rate", [8000, 11_025, 16_000, 22_050, 44_100, 48_000])
def test_any_common_rate_gives_nine_values_at_a_hundred_frames_a_second(rate):
    samples = torch.zeros(10 * rate)
    samples[round(9.0125 * rate)] = 1  # the middle of frame 900
    plp = RastaPLP(rate)
    assert plp(samples).shape == (998, 9)
    assert plp.power(samples).sum(1).argmax() == 900


@pytest.mark.parametrize("rate", [22_050, 44_100, 48_000])
def test_higher_rates_give_nearly_the_same_features(rate):
    samples = babble()
    expected = RastaPLP(16_000)(tensor(samples))
    found = RastaPLP(rate)(tensor(scipy.signal.resample_poly(samples, rate, 16_000)))
    assert (found - expected).std() < 0.1 * expected.std(0).mean()


def test_a_fixed_channel_barely_moves_it_but_moves_plain_plp():
    samples = babble()
    filtered = scipy.signal.lfilter([3, -2.1], 1, samples)

    def moved(plp):
        before, after = plp(tensor(samples)), plp(tensor(filtered))
        return (after - before).norm() / (before - before.mean(0)).norm()

    assert moved(RastaPLP(16_000)) < 0.05
    assert moved(RastaPLP(16_000, rasta=False)) > 0.5


def test_a_batch_padded_with_nan_gives_each_sounds_own_features(device):
    plp, lengths = RastaPLP(16_000).to(device), [4000, 2500, 400]
    batch = torch.randn(3, 4000, device=device)
    for row, length in zip(batch, lengths, strict=True):
        row[length:] = torch.nan
    for found, row, length in zip(plp(batch), batch, lengths, strict=True):
        assert_close(found[: plp.frames(length)], plp(row[:length]), atol=1e-4, rtol=0)


@pytest.mark.parametrize("shape", [(16_000,), (2, 3, 1), (2, 0), (0, 800)])
def test_silence_and_scraps_give_finite_features_and_gradients(shape):
    samples = torch.zeros(shape, requires_grad=True)
    features = RastaPLP(16_000)(samples)
    features.sum().backward()
    assert features.shape[:-2] == shape[:-1]
    assert features.isfinite().all()
    assert samples.grad.isfinite().all()


def test_autocast_changes_nothing():
    samples, plp = tensor(babble(0.3)), RastaPLP(16_000)
    with torch.autocast("cpu", torch.bfloat16):
        found = plp(samples)
    assert_close(found, plp(samples))
