"""What a MATRIX argument can be: a family, a solver's own matrix, or a file."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path

from bcsbench.errors import InputError, unknown
from bcsbench.files import user_path
from bcsbench.matrix_files import Order, is_weights, read_matrix
from bcsbench.operators import NamedMatrix, SensingMatrix, measurement_count, rate_of
from bcsbench.parameters import Parameters
from bcsbench.plugins import MatrixFamily, Solver
from bcsbench.registry import MATRICES, SOLVERS
from bcsbench.specs import Spec


@dataclass(frozen=True)
class MatrixSource(ABC):
    name: str
    origin: str
    """What tells it from another source of the same name."""

    @property
    def fixed_rate(self) -> float | None:
        """The only rate of a source that is one matrix."""
        return None

    @abstractmethod
    def matrix(self, rate: float, block: int, seed: int) -> SensingMatrix:
        """The matrix for a case, or `Declined`. A source with a size of its own ignores what it cannot follow."""

    def matrix_for(self, rate: float, block: int, seed: int) -> SensingMatrix:
        """The same for a lone matrix, where a rate that the source cannot follow is the user's mistake."""
        matrix = self.matrix(self.fixed_rate or rate, block, seed)
        if self.fixed_rate and measurement_count(rate, matrix.block) != matrix.rows:
            raise InputError(f"{self.name} is for rate {self.fixed_rate:g}, not {rate:g}. Leave -r out.")
        return matrix


@dataclass(frozen=True)
class FamilySource(MatrixSource):
    family: MatrixFamily

    def matrix(self, rate: float, block: int, seed: int) -> SensingMatrix:
        block = self.family.block or block
        rows = measurement_count(rate, block)
        values = self.family.make(rows, block, seed)
        try:
            matrix = SensingMatrix(values)
        except InputError as error:
            raise InputError(f"The matrix family {self.name} is at fault. {error}") from None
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
        if not (own := self.solver.trained_matrix(rate)):
            raise InputError(f"The solver {self.name} has no matrix of its own. Pass it with -s.")
        return own.matrix


@dataclass(frozen=True)
class FixedSource(MatrixSource):
    fixed: SensingMatrix

    @property
    def fixed_rate(self) -> float:
        return rate_of(self.fixed.rows, self.fixed.block)

    def matrix(self, rate: float, block: int, seed: int) -> SensingMatrix:
        return self.fixed


@dataclass
class _FileOptions(Parameters):
    order: Order | None = None


def names_a_file(text: str) -> bool:
    """Whether a MATRIX argument is a file and not a registered name, or a misspelling of one."""
    name = _split(text)[0]
    path = user_path(name)
    is_like_a_path = bool(path.suffix) or len(path.parts) > 1 or path.is_file()
    return is_like_a_path and name.strip().lower() not in MATRICES.names() + SOLVERS.names()


def matrix_source(argument: str | Path | NamedMatrix) -> MatrixSource:
    """Resolve `gaussian`, `gaussian[orthonormal=false]`, `autobcs`, `phi.npy` or `phi.mat[order=column]`."""
    if isinstance(argument, NamedMatrix):
        given = argument.matrix if isinstance(argument.matrix, SensingMatrix) else SensingMatrix(argument.matrix)
        return FixedSource(argument.name, f"{argument.name} {given.digest[:8]}", given)
    if names_a_file(text := str(argument)):
        return _file_source(*_split(text))
    spec = Spec.parse(text)
    if spec.name in MATRICES.names():
        label = str(spec.normalised(family := MATRICES.create(spec)))
        return FamilySource(label, label, family)
    if spec.name in SOLVERS.names():
        return SolverSource(str(spec), str(spec), SOLVERS.create(spec))
    raise unknown("matrix", text, MATRICES.names())


def _split(text: str) -> tuple[str, str]:
    """A name or path, and the options in brackets at its end."""
    options = re.search(r"\[\s*[\w-]+\s*=.*\]\s*$|\[\]$", text)
    return (text[: options.start()], options[0]) if options else (text, "")


def _file_source(file: str, options: str) -> MatrixSource:
    path, spec = user_path(file), Spec.parse(f"file{options}")
    settings = _FileOptions.from_options(spec.options)
    name, origin = (str(replace(spec.normalised(settings), name=str(each))) for each in (path.name, path.resolve()))
    if not is_weights(path):
        return FixedSource(name, origin, read_matrix(path, settings.order))
    if settings.order:
        raise InputError(f"{path} holds weights, whose order is known. Leave {options} out.")
    from bcsbench.networks.solver import solver_of_weights

    return SolverSource(name, origin, solver_of_weights(path))
