"""Other ways to get eq. 8 and eq. 15 for the paper's network.

Each takes a `Problem` and returns a job, which gives the log-likelihoods and the gradients of
their sum for b and W. A "literal" peer follows the paper: every path carries all the nodes.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

DT = 1 / 30
Job = Callable[[], tuple[Any, Any, Any]]


class Problem(NamedTuple):
    bias: Tensor  # (networks, nodes)
    weight: Tensor  # (networks, nodes, nodes)
    x: Tensor  # (networks, batch, frames, observed)
    paths: int

    @property
    def hidden(self) -> int:
        return self.bias.shape[1] - self.x.shape[3]


def _steps(bias: Tensor, weight: Tensor, x: Tensor, h: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    networks, batch, paths, hidden = h.shape
    log_w = log_hidden = x.new_zeros(networks, batch, paths)
    for t in range(x.shape[2] - 1):
        state = torch.cat([h, x[:, :, t, None].expand(-1, -1, paths, -1)], -1)
        drift = torch.baddbmm(bias[:, None], state.sigmoid().flatten(1, 2), weight.mT)
        mu_h, mu_o = drift.view(networks, batch, paths, -1).split([hidden, x.shape[3]], -1)
        dh = mu_h.detach() * DT + math.sqrt(DT) * torch.randn_like(h)
        do = (x[:, :, t + 1] - x[:, :, t])[:, :, None]
        log_w = log_w + (mu_o * (do - mu_o * (DT / 2))).sum(-1)
        log_hidden = log_hidden + (mu_h * (dh - mu_h * (DT / 2))).sum(-1)
        h = h + dh
    return h, log_w, log_hidden


def _literal(
    steps: Callable[..., Any], bias: Tensor, weight: Tensor, x: Tensor, paths: int
) -> tuple[Tensor, Tensor]:
    """Nine steps a call: the compiler unrolls the loop, and takes many minutes over a long one."""
    h = x.new_ones(*x.shape[:2], paths, bias.shape[1] - x.shape[3])
    h, log_w, log_hidden = steps(bias, weight, x[:, :, :10], h)
    for t in range(9, x.shape[2] - 1, 9):
        h, more_w, more_hidden = steps(bias, weight, x[:, :, t : t + 10], h)
        log_w, log_hidden = log_w + more_w, log_hidden + more_hidden
    return _value_and_surrogate(log_w, log_w + log_hidden)


def _value_and_surrogate(log_w: Tensor, log_joint: Tensor) -> tuple[Tensor, Tensor]:
    log_w = log_w.detach()
    value = log_w.logsumexp(-1) - math.log(log_w.shape[-1])
    return value, (log_w.softmax(-1) * log_joint).sum()


def _torch_job(estimate: Callable[..., tuple[Tensor, Tensor]], problem: Problem) -> Job:
    parameters = [tensor.detach().requires_grad_() for tensor in problem[:2]]

    def job() -> tuple[Any, Any, Any]:
        value, surrogate = estimate(*parameters, problem.x, problem.paths)
        bias, weight = torch.autograd.grad(surrogate, parameters)
        return value, bias, weight

    return job


def torch_literal(problem: Problem) -> Job:
    return _torch_job(partial(_literal, _steps), problem)


def torch_compiled(problem: Problem) -> Job:
    return _torch_job(partial(_literal, torch.compile(_steps, dynamic=False)), problem)


class _Clamped(torch.nn.Module):
    """Eq. 7 as a torchsde SDE."""

    noise_type, sde_type = "diagonal", "ito"

    def __init__(self, drive: Tensor, recurrent: Tensor, paths: int) -> None:
        super().__init__()
        self.drive, self.recurrent, self.paths = drive, recurrent, paths

    def f(self, t: Tensor, y: Tensor) -> Tensor:
        drive = self.drive[:, :, round(float(t) / DT), None]
        pull = y.sigmoid().view(len(drive), -1, y.shape[1]) @ self.recurrent.mT
        return (pull.unflatten(1, (-1, self.paths)) + drive).view_as(y)

    def g(self, t: Tensor, y: Tensor) -> Tensor:
        return torch.ones_like(y)


def torchsde_literal(problem: Problem) -> Job:
    import torchsde

    hidden = problem.hidden

    def estimate(bias: Tensor, weight: Tensor, x: Tensor, paths: int) -> tuple[Tensor, Tensor]:
        networks, batch, frames, _ = x.shape
        with torch.no_grad():
            rows = weight[:, :hidden]
            drive = bias[:, None, None, :hidden] + x.sigmoid() @ rows[:, None, :, hidden:].mT
            start = x.new_ones(networks * batch * paths, hidden)
            times = DT * torch.arange(frames, dtype=torch.float64)  # float32 times are far slower
            motion = torchsde.BrownianInterval(
                0.0, float(times[-1]), start.shape, x.dtype, x.device, dt=DT
            )
            sde = _Clamped(drive, rows[..., :hidden], paths)
            h = torchsde.sdeint(sde, start, times, motion, method="euler", dt=DT)
        h = h.view(frames, networks, batch, paths, hidden).movedim(0, 3)
        states = torch.cat([h, x[:, :, None].expand(-1, -1, paths, -1, -1)], -1)
        before = states[..., :-1, :]
        drift = torch.baddbmm(bias[:, None], before.sigmoid().flatten(1, 3), weight.mT)
        drift = drift.view(before.shape)
        terms = (drift * (states.diff(dim=3) - drift * (DT / 2))).sum(3)
        return _value_and_surrogate(terms[..., hidden:].sum(-1), terms.sum(-1))

    return _torch_job(estimate, problem)


def _jax_job(log_terms: Callable[..., Any], problem: Problem) -> Job:
    """`log_terms` gives one network's log w and hidden log L, each `(batch, paths)`."""
    import jax

    def surrogate(bias: Any, weight: Any, x: Any, key: Any) -> Any:
        log_w, log_hidden = jax.vmap(log_terms)(bias, weight, x, jax.random.split(key, len(x)))
        shares = jax.nn.softmax(jax.lax.stop_gradient(log_w))
        value = jax.nn.logsumexp(log_w, -1) - math.log(problem.paths)
        return (shares * (log_w + log_hidden)).sum(), value

    gradient = jax.jit(jax.grad(surrogate, (0, 1), has_aux=True))
    device = jax.devices(problem.x.device.type)[0]
    arrays = [tensor.numpy(force=True) for tensor in problem[:3]]
    arguments = jax.device_put([*arrays, jax.random.key(0)], device)

    def job() -> tuple[Any, Any, Any]:
        (bias, weight), value = jax.block_until_ready(gradient(*arguments))
        return value, bias, weight

    return job


def _jax_hidden_step(h: Any, drift: Any, key: Any) -> Any:
    import jax

    move = jax.lax.stop_gradient(drift * DT + math.sqrt(DT) * jax.random.normal(key, h.shape))
    return h + move, (drift * (move - drift * (DT / 2))).sum(-1)


def jax_literal(problem: Problem) -> Job:
    import jax
    import jax.numpy as jnp

    hidden, paths = problem.hidden, problem.paths

    def log_terms(bias: Any, weight: Any, x: Any, key: Any) -> Any:
        def step(h: Any, inputs: Any) -> Any:
            o, do, key = inputs
            state = jnp.concatenate([h, jnp.repeat(o[:, None], paths, 1)], -1)
            drift = bias + jax.nn.sigmoid(state) @ weight.T
            h, log_hidden = _jax_hidden_step(h, drift[..., :hidden], key)
            mu = drift[..., hidden:]
            return h, ((mu * (do[:, None] - mu * (DT / 2))).sum(-1), log_hidden)

        o = x.swapaxes(0, 1)
        inputs = o[:-1], jnp.diff(o, axis=0), jax.random.split(key, len(o) - 1)
        _, (log_w, log_hidden) = jax.lax.scan(step, jnp.ones((len(x), paths, hidden)), inputs)
        return log_w.sum(0), log_hidden.sum(0)

    return _jax_job(log_terms, problem)


def jax_factored(problem: Problem) -> Job:
    """With diffnet's factoring: a path costs hidden² a step, whatever the number of features."""
    import jax
    import jax.numpy as jnp

    hidden, paths = problem.hidden, problem.paths

    def log_terms(bias: Any, weight: Any, x: Any, key: Any) -> Any:
        o = x.swapaxes(0, 1)
        drive = bias + jax.nn.sigmoid(o[:-1]) @ weight[:, hidden:].T
        c, do, readout = drive[..., hidden:], jnp.diff(o, axis=0), weight[hidden:, :hidden]
        curvature = readout.T @ readout

        def step(h: Any, inputs: Any) -> Any:
            drive, evidence, key = inputs
            z = jax.nn.sigmoid(h)
            drift = drive[:, None] + z @ weight[:hidden, :hidden].T
            h, log_hidden = _jax_hidden_step(h, drift, key)
            return h, ((z * (evidence[:, None] - z @ curvature * (DT / 2))).sum(-1), log_hidden)

        inputs = drive[..., :hidden], (do - c * DT) @ readout, jax.random.split(key, len(do))
        _, (log_w, log_hidden) = jax.lax.scan(step, jnp.ones((len(x), paths, hidden)), inputs)
        return log_w.sum(0) + (c * (do - c * (DT / 2))).sum((0, 2))[:, None], log_hidden.sum(0)

    return _jax_job(log_terms, problem)
