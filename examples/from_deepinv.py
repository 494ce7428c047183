"""A deepinv reconstructor: bcsbench run -s examples/from_deepinv.py:ProximalTv -s tv"""

from dataclasses import dataclass

import numpy as np
from deepinv import optim

import bcsbench


@dataclass
class ProximalTv(bcsbench.DeepinvSolver):
    """deepinv's accelerated proximal gradient method, with its total-variation prior."""

    iterations: int = bcsbench.parameter(100, "gradient steps", ge=1)

    def reconstructor(self):
        weights = np.geomspace(0.5, 0.002, self.iterations).tolist()
        settings = {"stepsize": 1.0, "lambda": weights, "a": 3}
        prior = optim.TVPrior(n_it_max=10)
        return optim.optim_builder(
            "FISTA", max_iter=self.iterations, params_algo=settings, data_fidelity=optim.L2(), prior=prior
        )
