"""What a MATRIX argument can be: a family, a solver's own matrix, or a file."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path

from bcsbench.errors import InputError, unknown
from bcsbench.matrix_files import READ, Order, read_matrix
from bcsbench.operators import NamedMatrix, SensingMatrix, measurement_count
from bcsbench.parameters import Parameters
from bcsbench.plugins import MatrixFamily, Solver
from bcsbench.registry import MATRICES, SOLVERS
from bcsbench.specs import Spec


@dataclass(frozen=True)
class MatrixSource(ABC):
    name: str

    @property
    def fixed_rate(self) -> float | None:
        """The only rate of a source that is one matrix."""
        return None

    @abstractmethod
    def matrix(self, rate: float, block: int, seed: int) -> SensingMatrix:
        """The matrix for a case, or `Declined`. A source with a size of its own ignores what it cannot follow."""


@dataclass(frozen=True)
class FamilySource(MatrixSource):
    family: MatrixFamily

    def matrix(self, rate: float, block: int, seed: int) -> SensingMatrix:
        block = self.family.block or block
        rows = measurement_count(rate, block)
        matrix = SensingMatrix(self.family.make(rows, block, seed))
        if (matrix.rows, matrix.block) != (rows, block):
            raise InputError(f"The matrix family {self.name} gave {matrix.values.shape}, not {(rows, block**2)}.")
        return matrix


@dataclass(frozen=True)
class SolverSource(MatrixSource):
    solver: Solver

    @property
    def fixed_rate(self) -> float | None:
        return self.solver.own_rate()

    def matrix(self, rate: float, block: int, seed: int) -> SensingMatrix:
        if not (own := self.solver.own_matrix(rate)):
            raise InputError(f"The solver {self.name} has no matrix of its own. Pass it with -s.")
        return own.matrix


@dataclass(frozen=True)
class FixedSource(MatrixSource):
    fixed: SensingMatrix

    @property
    def fixed_rate(self) -> float:
        """The shortest decimal that gives this many rows, so that a file of 102×1024 sits beside rate 0.1."""
        rows, block = self.fixed.rows, self.fixed.block
        roundings = (round(rows / block**2, digits) for digits in range(1, 6))
        return next(rate for rate in roundings if rate and measurement_count(rate, block) == rows)

    def matrix(self, rate: float, block: int, seed: int) -> SensingMatrix:
        return self.fixed


@dataclass
class _FileOptions(Parameters):
    order: Order | None = None


def matrix_source(argument: str | Path | NamedMatrix) -> MatrixSource:
    """Resolve `gaussian`, `gaussian[orthonormal=false]`, `autobcs`, `phi.npy` or `phi.mat[order=column]`."""
    if isinstance(argument, NamedMatrix):
        return FixedSource(*argument)
    text = str(argument)
    file_name, options = re.fullmatch(r"(.*?)(\[[^\[\]]*\])?", text, re.DOTALL).groups()  # type: ignore[union-attr]
    path = Path(file_name).expanduser()
    if file_name.lower() not in MATRICES.names() + SOLVERS.names():
        if path.suffix.lower() == ".safetensors":
            from bcsbench.networks.solver import solver_of_weights

            return SolverSource(path.name, solver_of_weights(path))
        if path.suffix.lower() in READ or path.is_file():
            spec = Spec.parse(f"file{options or ''}")
            order = _FileOptions.from_options(spec.options).order
            return FixedSource(str(replace(spec, name=path.name)), read_matrix(path, order))
    spec = Spec.parse(text)
    if spec.name in MATRICES.names():
        return FamilySource(str(spec), MATRICES.create(spec))
    if spec.name in SOLVERS.names():
        return SolverSource(str(spec), SOLVERS.create(spec))
    raise unknown("matrix or matrix file", text, MATRICES.names())
