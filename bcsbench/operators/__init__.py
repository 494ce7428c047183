"""Measurement operators."""

from bcsbench.operators.block import BlockOperator
from bcsbench.operators.geometry import from_blocks, to_blocks
from bcsbench.operators.matrix import MAX_BLOCK, NamedMatrix, SensingMatrix, measurement_count, rate_of

__all__ = [
    "MAX_BLOCK",
    "BlockOperator",
    "NamedMatrix",
    "SensingMatrix",
    "from_blocks",
    "measurement_count",
    "rate_of",
    "to_blocks",
]
