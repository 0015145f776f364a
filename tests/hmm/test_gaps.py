import torch

from hmm import HMM, GaussianMixture
from hmm.observations import as_observations


def test_unseen_frames_repeat_a_seen_one_and_never_become_zero():
    x = torch.arange(1.0, 9).view(2, 4, 1)
    missing = torch.tensor([[True, False, True, False], [False] * 4])
    assert as_observations(x, torch.tensor([4, 0]), missing).x.flatten().tolist() == [
        2,
        2,
        2,
        4,
        2,
        2,
        2,
        2,
    ]


def test_a_float64_model_keeps_its_digits_in_a_fresh_one():
    x = torch.randn(4, 30, 2).double() + 1e8
    fitted, fresh = HMM(GaussianMixture(3, 2)).fit(x), HMM(GaussianMixture(3, 2))
    fresh.load_state_dict(fitted.state_dict())
    assert torch.equal(fresh(x), fitted(x))
