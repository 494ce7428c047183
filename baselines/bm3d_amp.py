"""BM3D-AMP (Metzler, Maleki and Baraniuk, "From Denoising to Compressed Sensing", IEEE Trans. Inf. Theory 2016).

AMP's theory is for one dense random matrix, and under block sensing the textbook iteration can diverge. Here each
block has its own Onsager term, held below 1, and a block noisier than the average takes a shorter step. It starts
from a blurred linear estimate, not from zero, and so needs 8 iterations for the authors' 30.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bcsbench.arrays import Array
from bcsbench.operators import BlockOperator, to_blocks
from bcsbench.parameters import parameter

from .bm3d_denoiser import Bm3d
from .problem import PEAK, ClassicalSolver

_LARGEST_ONSAGER = 0.9


@dataclass
class Bm3dAmp(ClassicalSolver):
    """Approximate message passing with BM3D, stabilised for blocks (Metzler et al.); needs the bm3d extra."""

    iterations: int = parameter(8, "each calls the denoiser twice", ge=1)
    fast: bool = parameter(True, "BM3D's fast profile")

    def check(self, operator: BlockOperator) -> None:
        Bm3d().check()

    def estimates(self, y: Array) -> Iterator[Array]:
        sensing, gain, probes = self.sensing, 1 / self.operator.rate, np.random.RandomState(0)
        # The blur leaves a residual, from which AMP reads its first noise level.
        x = ndimage.gaussian_filter(sensing.linear_estimate(y), 2)
        z = y - sensing.forward(x)
        for remaining in reversed(range(self.iterations)):
            variances = gain * np.mean(z * z, axis=-1, keepdims=True) + 1e-6
            sigma = float(np.sqrt(variances.mean()))
            steps = np.minimum(1, sigma / np.sqrt(variances))
            r = x + sensing.adjoint(gain * steps * z)
            x = self._denoise(r, sigma)
            yield sensing.project(x, y, spread=sigma / gain**0.5)
            if remaining:
                probe, size = probes.standard_normal(r.shape).astype(np.float32), 0.1 * sigma
                response = probe * (self._denoise(r + size * probe, sigma) - x) / size
                divergences = to_blocks(response, sensing.block).sum(axis=-1, keepdims=True)
                z = y - sensing.forward(x) + z * np.clip(steps * divergences / y.shape[-1], 0, _LARGEST_ONSAGER)

    def _denoise(self, image: Array, sigma: float) -> Array:
        return Bm3d(self.fast).denoise(image / PEAK, sigma / PEAK) * PEAK
