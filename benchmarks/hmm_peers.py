"""The work of `benchmarks.hmm`, done by other libraries as fast as each allows.

Conversions happen before the timed job, and compilation in its first call. hmmlearn is called
through its compiled core, with its faster, scaling implementation.
"""

import logging
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor

Jobs = dict[str, Callable[[], Any]]


def available(device: str) -> list[str]:
    names = ["hmmlearn", "pomegranate", "dynamax"][device != "cpu" :]
    return [name for name in names if find_spec(name)]


def hmmlearn_inference(
    initial: Tensor, transition: Tensor, log_emission: Tensor
) -> dict[str, Jobs]:
    from hmmlearn import _hmmc

    start, matrix, logs = (
        tensor.double().numpy() for tensor in (initial, transition, log_emission)
    )
    likelihoods = np.exp(logs)

    def forward_backward() -> tuple[Any, Any]:
        posteriors, counts = [], np.zeros_like(matrix)
        for frames in likelihoods:
            _, alpha, scaling = _hmmc.forward_scaling(start, matrix, frames)
            beta = _hmmc.backward_scaling(start, matrix, frames, scaling)
            counts += _hmmc.compute_scaling_xi_sum(alpha, matrix, beta, frames)
            posteriors.append(alpha * beta / scaling[:, None])
        return posteriors, counts

    def viterbi() -> list[Any]:
        return [_hmmc.viterbi(start, matrix, frames)[1] for frames in logs]

    return {"forward-backward": {"hmmlearn": forward_backward}, "Viterbi": {"hmmlearn": viterbi}}


def pomegranate_inference(
    initial: Tensor, transition: Tensor, log_emission: Tensor
) -> dict[str, Jobs]:
    from pomegranate.distributions import Normal
    from pomegranate.hmm import DenseHMM

    (_, frames, states), device = log_emission.shape, log_emission.device
    ends = torch.full((states,), 1 / states)
    emissions = [Normal([0.0], [1.0], "diag") for _ in range(states)]
    model = DenseHMM(emissions, transition.cpu(), initial.cpu(), ends, check_data=False).to(device)
    parts = log_emission.split(max(1, 2**26 // (frames * states**2)))  # it holds frames × states²

    def forward_backward() -> tuple[Tensor, Tensor]:
        results = [model.forward_backward(emissions=part) for part in parts]
        counts = torch.cat([result[0] for result in results]).sum(0)
        return torch.cat([result[1] for result in results]).exp(), counts

    def viterbi() -> Tensor:
        return torch.cat([model.viterbi(emissions=part) for part in parts])

    return {
        "forward-backward": {"pomegranate": forward_backward},
        "Viterbi": {"pomegranate": viterbi},
    }


def dynamax_inference(initial: Tensor, transition: Tensor, log_emission: Tensor) -> dict[str, Jobs]:
    import jax
    from dynamax.hidden_markov_model import inference, parallel_inference

    given = _in_jax(initial, transition, log_emission)

    def batched(function: Any, finish: Any) -> Callable[[], Any]:
        compiled = jax.jit(lambda *a: finish(jax.vmap(function, (None, None, 0))(*a)))
        return lambda: jax.block_until_ready(compiled(*given))

    def sums(result: Any) -> tuple[Any, Any]:
        return result.smoothed_probs, result.trans_probs.sum(0)

    def filtered(result: Any) -> Any:
        return result.filtered_probs

    jobs = {
        "filter": {"dynamax": batched(inference.hmm_filter, filtered)},
        "forward-backward": {
            "dynamax": batched(inference.hmm_smoother, sums),
            "dynamax two-filter": batched(inference.hmm_two_filter_smoother, sums),
        },
        "Viterbi": {"dynamax": batched(inference.hmm_posterior_mode, lambda path: path)},
    }
    if len(log_emission) == 1:  # its scan in time holds frames × states² for each sequence
        jobs["filter"]["dynamax parallel"] = batched(parallel_inference.hmm_filter, filtered)
        smoother = batched(parallel_inference.hmm_smoother, sums)
        jobs["forward-backward"]["dynamax parallel"] = smoother
    return jobs


def hmmlearn_fit(x: Tensor, start: dict[str, Tensor], iterations: int) -> Callable[[], Any]:
    """A job that fits a model to each word of `(words, clips, frames, features)`: their means."""
    from hmmlearn.hmm import GaussianHMM

    logging.getLogger("hmmlearn").setLevel(logging.ERROR)  # it warns of gains of −1e-8
    words, clips, frames, features = x.shape
    data = x.double().numpy().reshape(words, -1, features)
    given = {name: tensor.double().numpy() for name, tensor in start.items()}

    def fit(word: int) -> Any:
        model = GaussianHMM(
            len(given["initial"]),
            n_iter=iterations,
            tol=-np.inf,
            init_params="",
            implementation="scaling",
        )
        model.startprob_, model.transmat_ = given["initial"], given["transition"]
        model.means_, model.covars_ = given["means"][word], given["variances"][word]
        return model.fit(data[word], [frames] * clips).means_

    return lambda: [fit(word) for word in range(words)]


def pomegranate_fit(x: Tensor, start: dict[str, Tensor], iterations: int) -> Callable[[], Any]:
    from pomegranate.distributions import Normal
    from pomegranate.hmm import DenseHMM

    def fit(word: int) -> Tensor:
        pairs = zip(start["means"][word].clone(), start["variances"][word].clone(), strict=True)
        emissions = [
            Normal(means, variances, "diag", check_data=False) for means, variances in pairs
        ]
        chain = (
            start["transition"].cpu(),
            start["initial"].cpu(),
            torch.full((len(emissions),), 1 / len(emissions)),
        )
        model = DenseHMM(emissions, *chain, max_iter=iterations, tol=0.0, check_data=False)
        model.to(x.device).fit(x[word])
        return torch.stack([emission.means for emission in emissions])

    return lambda: torch.stack([fit(word) for word in range(len(x))])


def dynamax_fit(x: Tensor, start: dict[str, Tensor], iterations: int) -> Callable[[], Any]:
    """Its own E and M steps, with all words and iterations compiled into one call."""
    import jax
    from dynamax.hidden_markov_model import DiagonalGaussianHMM

    model = DiagonalGaussianHMM(len(start["initial"]), x.shape[-1])
    initial, transition, *given = _in_jax(*start.values(), x)

    def fit(means: Any, variances: Any, clips: Any) -> Any:
        parameters, properties = model.initialize(
            initial_probs=initial,
            transition_matrix=transition,
            emission_means=means,
            emission_scale_diags=variances**0.5,
        )
        state = model.initialize_m_step_state(parameters, properties)

        def step(_: int, parameters: Any) -> Any:
            statistics, _ = jax.vmap(lambda clip: model.e_step(parameters, clip))(clips)
            return model.m_step(parameters, properties, statistics, state)[0]

        return jax.lax.fori_loop(0, iterations, step, parameters).emissions.means

    compiled = jax.jit(jax.vmap(fit))
    return lambda: jax.block_until_ready(compiled(*given))


def _in_jax(*tensors: Tensor) -> list[Any]:
    import jax

    device = jax.devices("gpu" if tensors[-1].is_cuda else "cpu")[0]
    return [jax.device_put(tensor.cpu().numpy(), device) for tensor in tensors]
