"""Walsh–Hadamard patterns, as single-pixel cameras display them."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from bcsbench.arrays import Array
from bcsbench.errors import Declined
from bcsbench.plugins import MatrixFamily


@dataclass
class Hadamard(MatrixFamily):
    """2-D Walsh patterns of ±1, in order of total sequency; the block size must be a power of two."""

    def make(self, rows: int, block: int, seed: int) -> Array:
        if block & (block - 1):
            raise Declined(f"hadamard needs a block size that is a power of two, not {block}")
        natural = linalg.hadamard(block, dtype=np.float64)
        walsh = natural[np.argsort(np.count_nonzero(np.diff(natural), axis=1))]
        vertical, horizontal = np.divmod(np.arange(block**2), block)
        chosen = np.lexsort((vertical, np.maximum(vertical, horizontal), vertical + horizontal))[:rows]
        patterns: Array = walsh[vertical[chosen], :, None] * walsh[horizontal[chosen], None, :]
        return patterns.reshape(rows, block**2)
