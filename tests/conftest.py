import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from jaxtyping import install_import_hook
from support import shapes

# Check the libraries' shape annotations at run time. Kernels are left to their own compilers.
CHECKED = [
    f"{file.parent.name}.{file.stem}"
    for package in ("diffnet", "hmm", "manifold", "seqbatch", "tracking")
    for file in (Path(__file__).parents[1] / package).glob("[a-z]*.py")
]
CHECKED += ["hmm.emissions", "hmm.training", "hmm.words"]
install_import_hook(CHECKED, f"{shapes.__name__}.checked")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    """Or a wrong kernel would pass its tests, with plain torch in its place."""
    item.add_marker(
        pytest.mark.filterwarnings("error::seqbatch.kernels.KernelWarning"), append=False
    )


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def threads():
    """Call it to set the number of torch's threads for this test."""
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return torch.device(request.param)


@pytest.fixture(scope="session")
def corpora():
    """The folder that holds real corpora: avletters, miracl and so on."""
    if not os.environ.get("DIFFNET_DATA"):
        pytest.skip("set DIFFNET_DATA to a folder of real corpora")
    return Path(os.environ["DIFFNET_DATA"])
