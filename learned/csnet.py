"""CSNet (Shi et al., "Image Compressed Sensing Using Convolutional Neural Network", IEEE TIP 2019).

A learned matrix and a linear start, then residual blocks over the whole image. The layers follow the paper's usual
description and were not checked against the authors' code.
"""

from dataclasses import dataclass

from torch import Tensor, nn

from bcsbench.networks.layers import ResidualBlock, convolution
from bcsbench.networks.network import Network, squared_error
from bcsbench.networks.sampling import LinearDecoder, Sampling

from .shipped import ShippedNetwork


class CsNetwork(Network):
    context = 12

    def __init__(self, sampling: Sampling) -> None:
        super().__init__(sampling)
        self.initial = LinearDecoder(sampling)
        self.correction = nn.Sequential(
            convolution(1, 64),
            nn.ReLU(inplace=True),
            *(ResidualBlock(64) for _ in range(5)),
            convolution(64, 1, scale=0.01),
        )

    def forward(self, measurements: Tensor) -> Tensor:
        return self.refine(self.initial(measurements))

    def refine(self, initial: Tensor) -> Tensor:
        refined: Tensor = initial + self.correction(initial)
        return refined

    def objective(self, images: Tensor) -> Tensor:
        initial = self.initial(self.sampling(images))
        return squared_error(initial, images) + squared_error(self.refine(initial), images)


@dataclass
class CsNet(ShippedNetwork):
    """A learned matrix, a linear start and five residual blocks (Shi et al.)."""

    name = "csnet"
    network = CsNetwork
    sampling = Sampling
