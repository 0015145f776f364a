"""No derivative is silently wrong, and no argument takes a kernel out of bounds."""

import pytest
import torch
from support import kernels
from support.networks import VARIANTS, random_network, seeded, uneven_times
from torch.autograd import forward_ad, functional, grad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

from diffnet import NetworkBank, ParticleFilter
from diffnet.likelihood import operands_of
from diffnet.noise import Draw

LIKELIHOODS = {
    "log_prob": lambda: random_network(**VARIANTS["learned"]).log_prob,
    "log_likelihood": lambda: random_network(leak=2.0).log_likelihood,
    "no hidden nodes": lambda: random_network(hidden=0),
    "resampled": lambda: ParticleFilter(random_network()),
    "bank": lambda: NetworkBank(2, 3, 2).double(),
}


def penalty(f, x):
    (slope,) = grad(f(x.requires_grad_()), x, create_graph=True)
    (f(x) + slope.square().sum()).backward()


def dual(f, x):
    with torch.no_grad(), forward_ad.dual_level():
        f(forward_ad.make_dual(x, x))


DERIVATIVES = {
    "hessian": functional.hessian,
    "penalty": penalty,
    "jvp": lambda f, x: torch.func.jvp(f, (x,), (x,)),
    "jvp by two backwards": lambda f, x: functional.jvp(f, x, x),
    "dual": dual,
    "grad of grad": lambda f, x: torch.func.grad(lambda y: torch.func.grad(f)(y).sum())(x),
}


@pytest.mark.parametrize("derivative", DERIVATIVES)
@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_any_derivative_but_the_gradient_is_refused(likelihood, derivative):
    model = LIKELIHOODS[likelihood]()
    with pytest.raises(RuntimeError, match=r"second derivative|forward.mode"):
        DERIVATIVES[derivative](lambda x: model(x).sum(), torch.randn(2, 4, 3).double())


def test_a_gradient_for_the_times_is_refused_only_if_it_is_asked_for():
    net, times = random_network(), uneven_times(4).requires_grad_()
    value = net(torch.randn(2, 4, 3), times=times).sum()
    assert grad(value, net.bias, retain_graph=True)[0].all()
    with pytest.raises(RuntimeError, match="times"):
        value.backward()


def test_an_edit_between_the_value_and_the_gradient_is_refused():
    net = random_network()
    value = net(torch.randn(2, 4, 3))
    with torch.no_grad():
        net.weight += 1
    with pytest.raises(RuntimeError, match="inplace"):
        value.sum().backward()


def operands():
    net, x = random_network(batch_shape=(2,), **VARIANTS["coupled"]), torch.randn(3, 5, 3).double()
    lengths = torch.tensor([5, 0, 3])
    return operands_of(net, x.requires_grad_(), lengths, uneven_times(5), Draw(4, keys=lengths))


def test_the_operator_passes_torchs_own_checks():
    o, options = operands()
    torch.library.opcheck(torch.ops.diffnet.estimate, (*o, *options))


def test_the_operators_refuse_each_tensor_of_another_size():
    o, options = operands()
    value, *kept = torch.ops.diffnet.estimate(*o, *options)
    calls = {"estimate": [*o, *options], "gradient": [*o, *options, value, True, *kept]}
    for name, arguments in calls.items():
        operator = getattr(torch.ops.diffnet, name)
        operator(*arguments)
        for i, tensor in enumerate(arguments):
            if torch.is_tensor(tensor) and tensor.ndim:
                other = torch.cat([tensor, tensor], -1)[..., 1:]
                with pytest.raises(ValueError, match=r"must be|broadcast"):
                    operator(*arguments[:i], other, *arguments[i + 1 :])


def test_a_trace_holds_the_operator_and_not_its_first_result():
    net, x = random_network(hidden=0).requires_grad_(False), torch.randn(2, 2, 4, 3).double()
    traced = make_fx(lambda x: net(x, generator=seeded()), _error_on_data_dependent_ops=False)(x[0])
    assert_close(traced(x[1]), net(x[1]))


def test_compiled_it_gives_the_same_numbers_and_nan_for_malformed_sequences(device):
    """In a process of its own, because the shape checks of these tests cannot be traced."""
    kernels.run_python(
        "-c",
        f"""
import torch
from diffnet import DiffusionNetwork
torch._inductor.config.fallback_random = True  # the same seed as in eager mode
torch.set_default_device("{device}")
net = DiffusionNetwork(3, 2, (2,), leak=1.0, learn_dispersion=True, learn_initial=True)
x, lengths = torch.randn(5, 6, 3, requires_grad=True), torch.tensor([6, 3, 1, 5, 6])
compiled, results = torch.compile(net, fullgraph=True, mode="reduce-overhead"), []

def step(model):
    torch.manual_seed(1)
    value = model(x, lengths)
    found = value.detach(), *torch.autograd.grad(value.sum(), [x, *net.parameters()])
    return [tensor.clone() for tensor in found]

for _ in range(3):  # on a GPU it warms up, records a graph, and replays it
    torch.testing.assert_close(step(compiled), step(net), rtol=1e-3, atol=1e-3)
lengths[:2] = torch.tensor([10**6, -1])
x.data[2, 0, 0], x.data[3, 4, 1] = torch.nan, torch.inf
assert step(compiled)[0].isnan().tolist() == [[True] * 4 + [False]] * 2
""",
    )
