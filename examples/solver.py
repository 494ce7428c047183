"""A solver as a class, with untimed set-up: bcsbench run -s examples/solver.py:LeastSquares -s mmse"""

from dataclasses import dataclass

from scipy import sparse
from scipy.sparse import linalg

import bcsbench


@dataclass
class LeastSquares(bcsbench.Solver):
    """The smoothest image that fits the measurements, by conjugate gradients on SciPy's operators."""

    smoothing: float = bcsbench.parameter(0.05, "the weight of the squared gradient", gt=0)

    def prepare(self, operator):
        super().prepare(operator)
        self.sensing = operator.whitened.linear_operator()
        roughness = -linalg.LaplacianNd(operator.shape, boundary_conditions="neumann").tosparse()
        penalty = linalg.aslinearoperator(self.smoothing * sparse.csr_array(roughness, dtype=float))
        self.normal = self.sensing.T @ self.sensing + penalty

    def solve(self, measurements):
        image, _ = linalg.cg(self.normal, self.sensing.T @ self.operator.whiten(measurements).ravel(), rtol=1e-4)
        return image.reshape(self.operator.shape)
