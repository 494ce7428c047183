"""A trainable network.

bcsbench train examples/network.py:Tiny -r 0.1 -d T91 --minutes 2 --out tiny.safetensors
bcsbench run -s 'examples/network.py:Tiny[weights=tiny.safetensors]' -s mmse
"""

from dataclasses import dataclass

from torch import nn

import bcsbench
from bcsbench.networks.sampling import LinearDecoder, Sampling


class TinyNetwork(bcsbench.Network):
    context = 2  # how many pixels the convolutions reach, for tiling large images

    def __init__(self, sampling):
        super().__init__(sampling)
        self.initial = LinearDecoder(sampling)
        self.correction = nn.Sequential(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 1, 3, padding=1))

    def forward(self, measurements):  # N × block rows × block columns × m → N × 1 × H × W
        image = self.initial(measurements)
        return image + 0.01 * self.correction(image)


@dataclass
class Tiny(bcsbench.NetworkSolver):
    """Two convolutions."""

    name = "tiny"
    network = TinyNetwork
    sampling = Sampling  # learn the matrix; leave this out for a fixed one
