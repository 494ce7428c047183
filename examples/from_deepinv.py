"""A deepinv reconstructor: bcsbench run -s examples/from_deepinv.py:ProximalTv -s tv"""

from dataclasses import dataclass

from deepinv import optim

import bcsbench


@dataclass
class ProximalTv(bcsbench.DeepinvSolver):
    """deepinv's accelerated proximal gradient method, with its total-variation prior."""

    iterations: int = bcsbench.parameter(100, "gradient steps", ge=1)

    def reconstructor(self):
        settings = {"stepsize": 1.0, "lambda": 0.01, "a": 3}
        prior = optim.TVPrior(n_it_max=10)
        return optim.optim_builder("FISTA", self.iterations, settings, optim.L2(), prior)
