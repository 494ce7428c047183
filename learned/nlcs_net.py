"""NL-CS Net (Bian et al., "NL-CS Net: Deep Learning with Non-Local Prior for Image Compressive Sensing").

It unrolls the augmented Lagrangian method for min ‖Du‖₁ + α‖u − Wu‖² subject to Φu = b, split as ω = Du and x = u,
with a learned binary Φ. The phases follow the paper's equations, where the authors' script hands every phase the
first estimate. Blocks are 32×32, not 33×33, and the convolutions see the whole image.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from bcsbench.networks.layers import ResidualBlock, convolution, full_precision
from bcsbench.networks.network import Network
from bcsbench.networks.sampling import BinarySampling, FourierSampling, Sampling
from bcsbench.operators import BlockOperator, FourierOperator

from .patch_attention import NonLocal
from .shipped import ShippedNetwork

_MRI_WINDOW = 32
"""Patches attend within a block. MRI has none, so they attend within squares of this side."""


class State(NamedTuple):
    u: Tensor
    x: Tensor
    v: Tensor
    gamma: Tensor
    lam: Tensor


class Transform(nn.Module):
    """D or Dᵀ: a learned 3×3 convolution of the image, which starts as the identity."""

    def __init__(self) -> None:
        super().__init__()
        self.taps = nn.Parameter(torch.eye(9)[4].clone())

    def forward(self, image: Tensor) -> Tensor:
        # A convolution of one channel to one wastes all but one lane of the library's kernels.
        height, width = image.shape[2:]
        padded = nn.functional.pad(image, (1, 1, 1, 1))
        shifts = [padded[..., top : top + height, left : left + width] for top in range(3) for left in range(3)]
        with full_precision(image):
            return (self.taps @ torch.stack(shifts).flatten(1)).view_as(image)


class Phase(nn.Module):
    def __init__(self, block: int, key_stride: int, attention: bool) -> None:
        super().__init__()
        self.transform, self.transform_back = Transform(), Transform()
        self.shrinkage = nn.Sequential(
            convolution(1, 32), ResidualBlock(32), ResidualBlock(32), convolution(32, 1, scale=0.01)
        )
        self.non_local = NonLocal(block, key_stride, attention)
        self.log_scalars = nn.Parameter(torch.tensor([1.0, 0.3, 1.0, 1.0, 1.0]).log())

    def forward(self, state: State, measurements: Tensor, sampling: Sampling) -> State:
        u, x, v, gamma, lam = state
        beta, theta, mu, alpha, epsilon = self.log_scalars.exp()
        du = self.transform(u)
        omega = du - v / beta
        omega = omega + self.shrinkage(omega)
        direction = self.transform_back(beta * (du - omega) - v) - gamma + theta * (u - x)
        u = u - epsilon * (direction + sampling.adjoint(mu * (sampling(u) - measurements) - lam))
        r = u - gamma / theta
        x = (theta * r + 2 * alpha * self.non_local(r)) / (theta + 2 * alpha)
        return State(
            u,
            x,
            v - beta * (self.transform(u) - omega),
            gamma - theta * (u - x),
            lam - mu * (sampling(u) - measurements),
        )


class NlcsNetwork(Network):
    """`key_stride` is 1 in the paper. Without `attention`, each patch attends to itself alone."""

    context = 96

    def __init__(
        self, sampling: Sampling, phases: PositiveInt = 9, key_stride: PositiveInt = 4, attention: bool = True
    ) -> None:
        super().__init__(sampling)
        window = _MRI_WINDOW if isinstance(sampling, FourierSampling) else sampling.block
        self.phases = nn.ModuleList(Phase(window, key_stride, attention) for _ in range(phases))

    def forward(self, measurements: Tensor) -> Tensor:
        start = self.sampling.adjoint(measurements)
        state = State(start, start, torch.zeros_like(start), torch.zeros_like(start), torch.zeros_like(measurements))
        for phase in self.phases:
            state = phase(state, measurements, self.sampling)
        return state.x

    def objective(self, images: Tensor) -> Tensor:
        return super().objective(images) + 0.01 * self.sampling.orthogonality_error()


@dataclass
class NlcsNet(ShippedNetwork):
    """A learned binary matrix and nine augmented-Lagrangian phases with patch attention (Bian et al.)."""

    name = "nlcs-net"
    network = NlcsNetwork
    operators = (BlockOperator, FourierOperator)
    sampling = BinarySampling
    recipe = {"batch": 4}  # noqa: RUF012
