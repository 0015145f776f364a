"""The settings that every fused kernel must work in, as functions that tests call."""

import os
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple
from unittest.mock import patch

import pytest
import torch
from torch.utils.data import DataLoader

from seqbatch.kernels import verdicts

ROOT = Path(__file__).parents[2]
PACKAGES = "diffnet", "hmm", "lipread", "manifold", "seqbatch", "tracking"
INTERPRETING = os.environ.get("TRITON_INTERPRET") == "1"
# The most that a program may take, in bytes. For sm_80 it is what sm_86 and sm_89 allow.
SHARED_MEMORY = {75: 64 * 1024, 80: 99 * 1024, 90: 227 * 1024}


def run_python(*arguments, cwd=ROOT, **environment):
    """Run Python with more environment variables, and return what it printed."""
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def pass_in_interpreter(file):
    """Run a test file again under Triton's interpreter, which is chosen when Triton is imported.

    Only the tests with "interpreted" in their name run. Mark them `interpreted`.
    """
    pytest.importorskip("triton")
    output = run_python("-m", "pytest", "-q", file, "-k", "interpreted", TRITON_INTERPRET="1")
    assert " passed" in output
    assert "skipped" not in output


interpreted = pytest.mark.skipif(not INTERPRETING, reason="runs in a subprocess, interpreted")


def compile_for_gpu(kernel, capability, types, constants):
    """Compile a Triton kernel for sm_`capability` with no GPU.

    `types` maps arguments to Triton types such as "*fp32". The rest are constants or int32.
    """
    import triton
    from triton.backends.compiler import GPUTarget

    signature = {
        name: "constexpr" if name in constants else types.get(name, "i32")
        for name in kernel.arg_names
    }
    source = triton.compiler.ASTSource(kernel, signature, constants)
    return triton.compile(source, target=GPUTarget("cuda", capability, 32))


@contextmanager
def no_verdicts():
    """As in a new process: no variant has been checked, and nothing has been said."""
    with (
        patch.multiple(verdicts, _verdicts={}, _warned={}),
        patch("diffnet.likelihood.plans._plans", {}),
    ):
        yield


def spoil(monkeypatch, target, result, change=lambda tensor: tensor.mul_(1.01)):
    """Make the Triton kernel at the dotted path `target` wrong in the argument called `result`."""
    kernel = resolve_name(target)

    class Wrong:
        def __getitem__(self, grid):
            def launch(*arguments, **options):
                kernel[grid](*arguments, **options)
                named = dict(zip(kernel.arg_names, arguments, strict=False)) | options
                if named.get(result) is not None:
                    change(named[result])

            return launch

    monkeypatch.setattr(target, Wrong())


@contextmanager
def nothing_compiles():
    """Every launch ends in a real error of Triton's compiler."""
    triton = pytest.importorskip("triton")
    from support.broken_kernel import broken

    with patch.object(
        triton.JITFunction, "run", lambda *_, **__: compile_for_gpu(broken, 90, {}, {})
    ):
        yield


class Launches(NamedTuple):
    """Compiled variants, by Triton's own key."""

    checked: set  # those that a probe launched
    used: set

    def counts(self):
        return Counter(name for name, _ in self.used)


@contextmanager
def watching_launches():
    """No kernel runs meanwhile, and every probe finds what it expects."""
    from triton.backends.compiler import GPUTarget
    from triton.compiler import make_backend
    from triton.runtime.jit import JITFunction, create_function_from_signature

    launches, backend = Launches(set(), set()), make_backend(GPUTarget("cuda", 90, 32))
    binder = cache(lambda k: create_function_from_signature(k.signature, k.params, backend))

    def run(kernel, *arguments, grid, warmup, **options):
        named, *key = binder(kernel)(*arguments, **options)
        (launches.checked if verdicts.in_probe() else launches.used).add(
            (kernel.__name__, str(key))
        )
        if isinstance(named.get("paths"), torch.Tensor):
            named["paths"].zero_()  # a probe looks up their states

    def agree(found, *_, **__):
        return torch.ones_like(found, dtype=torch.bool)

    with (
        no_verdicts(),
        patch.object(JITFunction, "run", run),
        patch.object(torch.Tensor, "isclose", agree),
    ):
        yield launches


def in_forked_workers(job):
    """The results of `job()` in two forked DataLoader workers."""
    loader = DataLoader(
        range(2),
        num_workers=2,
        collate_fn=lambda _: job(),
        multiprocessing_context="fork",
        timeout=120,
    )
    return list(loader)


def run_from_read_only_install(folder, packages, code):
    """Run `code` against copies of `packages`, with nowhere to keep compiled kernels."""
    for package in packages:
        shutil.copytree(ROOT / package, folder / package, ignore=lambda *_: ["__pycache__"])
    # Permissions do not stop root, so put files where the cache folders would have to be.
    for module in list(folder.rglob("__init__.py")):
        (module.parent / "__pycache__").touch()
    (folder / "home").touch()
    home = str(folder / "home")
    check = f"import {packages[0]}; assert {packages[0]}.__file__.startswith({str(folder)!r})\n"
    return run_python(
        "-c", check + code, cwd=folder, HOME=home, XDG_CACHE_HOME=home, NUMBA_CACHE_DIR=""
    )
