import pytest
import torch
from torch.nn import functional

from bcsbench.core import threads
from bcsbench.networks.gradients import WinogradConvolution


@pytest.mark.parametrize(
    ("inputs", "outputs", "height", "width"), [(16, 16, 1, 1), (32, 48, 7, 10), (48, 32, 24, 24), (64, 80, 37, 13)]
)
def test_sums_and_gradients_are_pytorchs(inputs, outputs, height, width):
    generator = torch.Generator().manual_seed(0)
    shapes = (2, inputs, height, width), (outputs, inputs, 3, 3), (outputs,)
    given = [torch.randn(shape, generator=generator, requires_grad=True) for shape in shapes]
    upstream = torch.randn(2, outputs, height, width, generator=generator)
    results = (
        WinogradConvolution.apply(*given),
        functional.conv2d(*(each.double() for each in given), padding=1).float(),
    )
    for ours, true in zip(*([each, *torch.autograd.grad(each, given, upstream)] for each in results), strict=True):
        torch.testing.assert_close(ours, true, rtol=0, atol=5e-5 * true.abs().max().item())


def test_features_of_other_channels_are_left_for_pytorch_to_refuse():
    with threads.limit(1):
        suits = [WinogradConvolution.suits(torch.zeros(1, each, 4, 4), torch.zeros(32, 32, 3, 3)) for each in (16, 32)]
    assert suits == [False, True]


def test_a_gradient_in_the_loss_has_pytorchs_gradient():
    generator = torch.Generator().manual_seed(0)
    features, weight = (torch.randn(each, 16, 3, 3, generator=generator, requires_grad=True) for each in (2, 16))
    results = []
    for sums in WinogradConvolution.apply(features, weight, None), functional.conv2d(features, weight, padding=1):
        (slope,) = torch.autograd.grad(sums.square().mean(), features, create_graph=True)
        results += torch.autograd.grad(slope.square().sum(), weight)
    torch.testing.assert_close(*results, rtol=0, atol=1e-4 * results[1].abs().max().item())
