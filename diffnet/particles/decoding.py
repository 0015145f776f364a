"""The most likely path: the best one through the particles, then uphill from there."""

import torch
from torch import Tensor

from diffnet.particles.history import History, log_transitions, step_noise, traced
from diffnet.particles.timeline import Timeline
from diffnet.process import Process

_ITERATIONS = 300


def best_particles(model: Process, history: History, line: Timeline) -> Tensor:
    """Viterbi's algorithm with the particles as its states. Returns `(..., points, nodes)`."""
    live, first = line.live(), history.states[..., 0, :, :]
    score, choices = -_start_noise(model, first).square().sum(-1) / 2, []
    own = torch.arange(score.shape[-1], device=score.device)
    for t in range(live.shape[-1]):
        best, choice = (log_transitions(model, history, line, t) + score[..., None, :]).max(-1)
        score = (best - best.amax(-1, keepdim=True)).where(live[..., t, None], score)
        choices.append(choice.where(live[..., t, None], own))
    return traced(history, score.argmax(-1), choices)


def climb(model: Process, path: Tensor, line: Timeline) -> Tensor:
    """Maximise the joint density over all that is not known, by L-BFGS."""
    if not path.numel():
        return path
    with torch.inference_mode(False), torch.no_grad():  # it needs gradients in any caller's mode
        return _climb(model, path.clone(), Timeline(*(part.clone() for part in line)))


def _climb(model: Process, path: Tensor, line: Timeline) -> Tensor:
    n, start, live = model.hidden, model.hidden_start, line.live()[..., None]
    # The start moves through its noise, and so stays where its distribution allows.
    noise = start.noise_of(path[..., :1, :n], path[..., :1, n:]).requires_grad_()
    free = path.contiguous().clone().requires_grad_()

    def assembled() -> Tensor:
        observed = line.x.where(line.known, free[..., n:])
        hidden = torch.cat([start(noise, observed[..., :1, :]), free[..., 1:, :n]], -2)
        return torch.cat([hidden, observed], -1)

    def cost() -> Tensor:
        states = assembled()
        reached, expected = step_noise(
            model, states[..., :-1, :], states[..., 1:, :], line.intervals
        )
        noises = (reached - expected) * live, _start_noise(model, states[..., :1, :])
        total = torch.stack([part.square().sum(dtype=torch.float64) for part in noises]).sum() / 2
        noise.grad, free.grad = torch.autograd.grad(total, [noise, free], materialize_grads=True)
        return total.detach()

    optimiser = torch.optim.LBFGS(
        [noise, free], max_iter=_ITERATIONS, history_size=20, line_search_fn="strong_wolfe"
    )
    optimiser.step(cost)
    return assembled().detach()


def _start_noise(model: Process, states: Tensor) -> Tensor:
    hidden, observed = states.split([model.hidden, model.observed], -1)
    noises = model.hidden_start.noise_of(hidden, observed), model.observed_start.noise_of(observed)
    return torch.cat(noises, -1)
