"""A matrix family as a plain function: bcsbench run -m 'examples/matrix.py:ternary[density=0.1]' -s tv"""

import numpy as np


def ternary(rows, block, seed, density=0.3):
    """Zeros, with some ±1. It is drawn row by row, so a lower rate's rows are the first of a higher rate's."""
    chances = [density / 2, 1 - density, density / 2]
    return np.random.default_rng(seed).choice([-1, 0, 1], (rows, block**2), p=chances)
