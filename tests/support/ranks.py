"""Two ranks on this machine. Run as a script under `torchrun`, this file is their work."""

import os
import socket
import sys
from dataclasses import replace
from pathlib import Path

import torch
from support.kernels import ROOT, run_python
from torch import distributed

import diffnet
import hmm
from diffnet.deep import DeepClassifier, clock_bank, fit
from lipread.errors import InputError
from lipread.experiment.runs import Run
from lipread.experiment.training import train
from lipread.features import FeatureCache

TOPOLOGIES = {"left_right": hmm.left_right(3), "returning": hmm.fully_connected(3)}


def torchrun(*arguments, cwd):
    options = "--nproc-per-node=2 --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0"
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    return run_python(
        "-m", "torch.distributed.run", *options.split(), "--local-addr=127.0.0.1", *arguments,
        cwd=cwd, GLOO_SOCKET_IFNAME=loopback, PYTHONPATH=f"{ROOT}{os.pathsep}{ROOT}/tests",
    )  # fmt: skip


def library_fits(rows, group=None, seed=0):
    """Models fitted to some rows of one data set, whose first 7 rows are all of one word."""
    data = torch.Generator().manual_seed(1)
    x = torch.randn(24, 15, 2, generator=data, dtype=torch.float64).cumsum(1)
    lengths, labels = torch.randint(8, 16, (24,), generator=data), (torch.arange(24) > 11).long()
    x, lengths, labels = x[rows], lengths[rows], labels[rows]
    torch.manual_seed(seed)

    bank = diffnet.NetworkBank(2, 2, learn_initial=True).double()
    batches = list(bank.by_class(x, labels, lengths))
    rounds = [diffnet.em_round(bank.networks, batches, group=group) for _ in range(2)]
    fits = {"diffnet": bank.state_dict() | {"history": torch.stack(rounds)}}
    for name, topology in TOPOLOGIES.items():
        model = hmm.HMM(hmm.GaussianMixture(3, 2, 2, "full", batch_shape=(2,)), topology)
        # In the same order as the ranks' rows, for the first clusters depend on it.
        sizes = [len(x)] if len(x) < 24 else [7, 17]
        pieces = list(zip(*(tensor.split(sizes) for tensor in (x, lengths, labels)), strict=True))
        model.fit_stream(pieces, iterations=20, tolerance=0.01, group=group)
        fits[name] = model.state_dict() | {"history": model.history}
    return fits


def deep_answers(group):
    """From a deep classifier whose ranks each hold one class, and start with other weights."""
    x, labels = torch.randn(2, 8, 6, 2) + torch.tensor([1, -1]).view(2, 1, 1, 1), torch.arange(2)
    model = DeepClassifier(torch.nn.Linear(2, 3), clock_bank(2, 3, 2, duration=5))
    fit(model, [(x[group.rank()], labels[group.rank()].expand(8))], 30, rate=0.05, group=group)
    return model(x.flatten(0, 1)).argmax(1).tolist()


def work(folder):
    """Fit the libraries, and train again each run under `alone`, each rank into its own folder."""
    distributed.init_process_group("gloo")
    group, rank = distributed.group.WORLD, distributed.get_rank()
    outcomes = library_fits([slice(7), slice(7, None)][rank], group, seed=rank)
    outcomes["deep_answers"] = deep_answers(group)
    for path in sorted(folder.glob("alone/*")):
        run = replace(Run.open(path), folder=folder / f"rank{rank}" / path.name)
        try:
            train(run, FeatureCache(folder / "cache"), torch.device("cpu"), group=group)
        except InputError as error:
            outcomes[path.name] = str(error)
    torch.save(outcomes, folder / f"rank{rank}.pt")
    distributed.destroy_process_group()


if __name__ == "__main__":
    work(Path(sys.argv[1]))
