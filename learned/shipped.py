"""Where this family's weights are."""

from dataclasses import dataclass
from pathlib import Path

from bcsbench.networks.solver import NetworkSolver

WEIGHTS = Path(__file__).with_name("weights")


@dataclass
class ShippedNetwork(NetworkSolver):
    folder = WEIGHTS
