"""The few quick figures that every run records of its matrices."""

from bcsbench.diagnostics.bases import BASES, in_basis
from bcsbench.diagnostics.natural import natural_fit
from bcsbench.diagnostics.sparsity import Columns
from bcsbench.operators import SensingMatrix


def glance(matrix: SensingMatrix) -> dict[str, float]:
    figures = {"welch_bound": Columns(matrix.values).welch_bound}
    figures |= {basis: Columns(in_basis(matrix.values, basis)).coherence for basis in BASES}
    return figures | natural_fit(matrix)
