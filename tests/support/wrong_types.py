"""What users give where a tensor belongs."""

from contextlib import contextmanager

import jaxtyping
import pytest
from torch.utils.data import DataLoader

from diffnet import Sample

KINDS = {
    "torch.as_tensor": lambda tensor: tensor.numpy(),
    "observed, hidden": lambda tensor: Sample(tensor, tensor),
    "one batch": DataLoader,
    "seqbatch.pad": list,
}


@contextmanager
def unannotated():
    """Users run without the checks of annotations."""
    jaxtyping.config.update("jaxtyping_disable", True)
    try:
        yield
    finally:
        jaxtyping.config.update("jaxtyping_disable", False)


def assert_says_what_to_give(call, name, tensor):
    """`call` takes the tensor, and refuses each other kind with its own advice."""
    call(tensor)
    for advice, kind in KINDS.items():
        with unannotated(), pytest.raises(ValueError, match=f"^{name} must be a tensor.*{advice}"):
            call(kind(tensor))


def methods(build, names, tensors, **others):
    """A case for each of these methods with each of these tensors."""

    def case(method, name):
        def call(value):
            return getattr(build(), method)(**tensors | others | {name: value})

        return pytest.param(call, name, tensors[name], id=f"{build.__name__}.{method}-{name}")

    return [case(method, name) for method in names.split() for name in tensors]
