"""Where this family's weights are."""

from dataclasses import dataclass
from pathlib import Path

from bcsbench.networks.solver import NetworkSolver


@dataclass
class ShippedNetwork(NetworkSolver):
    folder = Path(__file__).with_name("weights")
