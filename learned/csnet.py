"""CSNet (Shi et al., "Image Compressed Sensing Using Convolutional Neural Network", IEEE TIP 2019).

A learned matrix and a linear start, then residual blocks over the whole image. The layers follow the paper's usual
description and were not checked against the authors' code.
"""

from dataclasses import dataclass

from torch import Tensor, nn

from bcsbench.networks.layers import ResidualBlock, convolution
from bcsbench.networks.sampling import Sampling

from .shipped import ShippedNetwork
from .two_stage import TwoStage


class CsNetwork(TwoStage):
    context = 12

    def __init__(self, sampling: Sampling) -> None:
        super().__init__(sampling)
        self.correction = nn.Sequential(
            convolution(1, 64),
            nn.ReLU(inplace=True),
            *(ResidualBlock(64) for _ in range(5)),
            convolution(64, 1, scale=0.01),
        )

    def refine(self, initial: Tensor) -> Tensor:
        refined: Tensor = initial + self.correction(initial)
        return refined


@dataclass
class CsNet(ShippedNetwork):
    """A learned matrix, a linear start and five residual blocks (Shi et al.)."""

    name = "csnet"
    network = CsNetwork
    sampling = Sampling
