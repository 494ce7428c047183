"""AnyCS: one unrolled network for any matrix, rate and noise level.

Each effort has two sets of weights. One is for AnyCS's own nested matrix, and runs whenever the measurements come from
leading rows of it. The other trained on a mix of matrices, and runs for everything else.
"""

from dataclasses import dataclass
from itertools import cycle, islice
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from bcsbench.core.arrays import Array
from bcsbench.core.errors import Declined
from bcsbench.core.parameters import parameter
from bcsbench.data.weights_files import Record, read_record
from bcsbench.evaluation.allocation import MOST
from bcsbench.networks.layers import full_precision
from bcsbench.networks.network import Network, squared_error
from bcsbench.networks.sampling import NestedSampling, Sampling
from bcsbench.networks.solver import Model
from bcsbench.operators import (
    AdaptiveMatrix,
    AdaptiveOperator,
    BlockOperator,
    NamedMatrix,
    Operator,
    SensingMatrix,
    measurement_count,
    rate_of,
    to_blocks,
)
from bcsbench.plugins.interfaces import MatrixFamily

from .anycs_adaptive import UnequalBound, UnequalSensing
from .anycs_draws import draw_block, draw_counts, draw_matrix, draw_noise, draw_rows, happens
from .anycs_network import Sensing, Stage, Stages, TwoLevelStage
from .anycs_nonlocal import NonLocalStages
from .anycs_spectral import SpectralStage
from .anycs_symmetry import SYMMETRIES, symmetrise, tie
from .shipped import WEIGHTS, ShippedNetwork

_VALIDATION_RATES = (0.1, 0.04, 0.25)
Window = Annotated[int, Field(ge=0, le=128, multiple_of=4)]


class Bound(Network):
    """AnyCS for one matrix and noise level. It takes the measurements of the matrix's right singular vectors."""

    context = 64

    def __init__(
        self, stages: Stages, matrix: Array, noise: float = 0.0, rank: int | None = None, *, own: bool = False
    ) -> None:
        left, gains, right = np.linalg.svd(matrix, full_matrices=False)
        left, gains, right = left[:, :rank], gains[:rank], right[:rank]
        super().__init__(Sampling(right))
        self.stages, self.conversion = stages, (left / gains).T
        sensing = Sensing.of(torch.from_numpy(right), torch.from_numpy((noise / gains) ** 2), own=own)
        self.sensing = nn.ParameterList(part.float() for part in vars(sensing).values())

    def forward(self, measurements: Tensor) -> Tensor:
        return self.stages.forward(measurements, Sensing(*self.sensing))


class AnyCsNetwork(Network):
    """With `mixed` it trains on random matrices of many kinds, and its own serves for validation alone.

    A step is split among `draws` sensors. The shares of them that are noisy, that have unequal counts and that use the
    shipped matrix are `noisy`, `unequal` and `shipped`. With `coarse` channels the stages attend. Otherwise they take
    the sides of their spectral filters' `windows` in turn, with 0 for none; and where `channels` is a multiple of 16,
    training ties the filters by symmetry, from which they may depart at the share `asymmetry` of the learning rate.
    """

    any_matrix = True

    def __init__(
        self,
        sampling: Sampling,
        stages: PositiveInt = 8,
        channels: PositiveInt = 48,
        mixed: bool = False,
        noisy: float = 0.1,
        asymmetry: NonNegativeFloat = 0.0,
        two_level: bool = False,
        coarse: NonNegativeInt = 0,
        heads: NonNegativeInt = 2,
        draws: PositiveInt = 1,
        unequal: NonNegativeFloat = 0.0,
        shipped: NonNegativeFloat = 0.0,
        windows: tuple[Window, ...] = (),
    ) -> None:
        super().__init__(sampling)
        self.mixed, self.noisy, self.asymmetry = mixed, noisy, asymmetry
        self.draws, self.unequal, self.shipped = draws, unequal, shipped
        kind = TwoLevelStage if two_level else Stage
        if coarse:
            self.stages: Stages = NonLocalStages(stages, channels, coarse, heads)
        else:
            sides = islice(cycle(windows or [0]), stages)
            self.stages = Stages([SpectralStage(channels, side) if side else kind(channels) for side in sides])
        self.variant = "any matrix" if mixed else ""
        self.symmetric = [] if coarse or two_level or channels % SYMMETRIES else [*self.stages.symmetric_layers()]
        for layer in self.symmetric:
            symmetrise(*layer)

    def reparametrise(self) -> None:
        for layer in self.symmetric:
            tie(*layer, self.asymmetry)

    def inheritable(self, source: Network) -> dict[str, Tensor]:
        """Only the matrix passes between stages of other layers. Added stages start as silent copies of the last."""
        assert isinstance(source, AnyCsNetwork)
        mine, theirs = self.stages.stages, source.stages.stages
        if type(theirs[0]).forward is not type(mine[0]).forward:
            return source.sampling.state_dict(prefix="sampling.")
        state, added = source.state_dict(), len(mine) - len(theirs)
        for at in range(len(theirs), len(mine)):
            copied = theirs[(at - added) % len(theirs)].state_dict(prefix=f"stages.stages.{at}.")
            state |= {name: tensor for name, tensor in copied.items() if ".tail." not in name}
        return state

    def trials(self) -> list[Network]:
        matrix, block = self.sampling.sensing_matrix().values, self.sampling.block
        nested = isinstance(self.sampling, NestedSampling)
        counts = [measurement_count(rate, block) for rate in _VALIDATION_RATES] if nested else [len(matrix)]
        trials: list[Network] = [Bound(self.stages, matrix[:rows]) for rows in counts]
        if self.shipped:
            trials.append(Bound(self.stages, _own_matrix().whitened.values[: len(matrix)], own=True))
        return trials

    def objective(self, images: Tensor) -> Tensor:
        block = draw_block(self.sampling.block) if self.mixed else self.sampling.block
        block = block if block <= min(images.shape[2:]) else self.sampling.block
        whole = images[..., : images.shape[2] // block * block, : images.shape[3] // block * block]
        return torch.cat([self._errors(part, block) for part in whole.chunk(self.draws)])

    def _errors(self, images: Tensor, block: int) -> Tensor:
        with full_precision(images):
            sensing, mean, quantised = self.draw(block, images.device)
            blocks = to_blocks(images[:, 0], block)
            if isinstance(sensing, UnequalSensing):
                sensing = sensing.taking(draw_counts(blocks, sensing.matrix.detach(), mean))
            clean, deviations = sensing.measure(blocks), sensing.noise.sqrt()
            if quantised:
                steps = 12**0.5 * deviations
                errors = ((clean / steps).round() * steps - clean).detach()
            else:
                errors = deviations * torch.randn(clean.shape).to(clean)
        return squared_error(self.stages(clean + errors, sensing), images)

    def draw(self, block: int, device: torch.device) -> tuple[Sensing, int, bool]:
        """A sensor to train on, its mean count, and whether its noise is a quantiser's."""
        sampling, own = self.sampling, block == AnyCs.block and happens(self.shipped)
        most = _own_matrix().rows if own else block**2 if self.mixed else sampling.rows
        is_nested = self.mixed or own or isinstance(sampling, NestedSampling)
        mean = draw_rows(block**2, most) if is_nested else most
        unequal = is_nested and happens(self.unequal if own or not self.mixed else self.unequal / 4)
        count = min(MOST * mean, most, max(mean, round(0.7 * block**2))) if unequal else mean
        if own:
            rows = torch.from_numpy(_own_matrix().values[:count].copy())
        elif self.mixed:
            rows = draw_matrix(block, count)
        else:
            rows = sampling.leading(count) if isinstance(sampling, NestedSampling) else sampling.matrix()
        # In float32, the Gram matrix of a nearly square random draw can be singular.
        rows = rows.to(device, torch.float64)
        matrix = torch.linalg.solve_triangular(torch.linalg.cholesky(rows @ rows.T), rows, upper=False).float()
        noise, quantised = draw_noise(count, self.noisy)
        if unequal:
            return UnequalSensing.nested(matrix, noise.to(device).diag(), mean, own=own), mean, quantised
        return Sensing.of(matrix, noise.to(device), own=own), mean, quantised


@dataclass
class AnyCs(ShippedNetwork):
    """One unrolled network for any matrix, rate and noise level; best with its own matrix, -m anycs."""

    name = "anycs"
    network = AnyCsNetwork
    sampling = NestedSampling
    operators = (BlockOperator, AdaptiveOperator)
    recipe: ClassVar = {"batch": 8, "learning_rate": 2.5e-3, "matrix_learning": 2.0}

    effort: Literal["best", "fast"] = parameter("best", "fast has fewer stages and no spectral filters")

    @classmethod
    def stored_architecture(cls, record: Record, tensors: dict[str, Tensor]) -> dict[str, Any]:
        # Files with two-level stages may leave these options unrecorded.
        is_two_level = "stages.stages.0.down.weight" in tensors
        return ({"two_level": True, "stages": 6, "channels": 48} if is_two_level else {}) | record.architecture

    @classmethod
    def records(cls) -> list[Record]:
        return [*super().records(), *map(read_record, (_BEST, *_MIXED.values()))]

    def own_rate(self) -> float | None:
        return super().own_rate() if self._is_tied() else None

    def own_matrix(self, rate: float) -> NamedMatrix | None:
        return super().own_matrix(rate) if self._is_tied() else None

    def trained_matrix(self, rate: float) -> NamedMatrix:
        model = self._own_model()
        if model.record.fixed_matrix:
            return super().trained_matrix(rate)
        rows = measurement_count(rate, model.record.block)
        if rows > model.record.rows:
            raise Declined(f"the {self.name} matrix goes up to rate {model.record.rate:g}, not {rate:g}")
        return NamedMatrix(self.weights.name if self.weights else self.name, SensingMatrix(model.matrix.given[:rows]))

    def model_for(self, operator: Any) -> Model:
        if isinstance(operator, AdaptiveOperator) and self._is_tied():
            raise Declined(f"{self.weights} was trained for one fixed count of rows")
        return super().model_for(operator.uniform if isinstance(operator, AdaptiveOperator) else operator)

    def prepare(self, operator: Operator) -> None:
        self.counts = operator.counts if isinstance(operator, AdaptiveOperator) else None
        super().prepare(operator.uniform if isinstance(operator, AdaptiveOperator) else operator)

    def solve(self, measurements: Array) -> Array:
        if self.counts is not None:  # warming up takes only a corner
            measurements = np.dstack([measurements, self.counts[: len(measurements), : measurements.shape[1]]])
        return super().solve(measurements)

    def bound(self, model: Model, operator: BlockOperator) -> tuple[Network, Array]:
        assert isinstance(model.network, AnyCsNetwork)
        stages = model.network.stages
        own = bool(model.network.shipped) and _spans_leading_rows(operator.matrix, _own_matrix())
        if isinstance(operator.matrix, AdaptiveMatrix):
            unequal = UnequalBound(stages, operator.matrix, operator.noise, own=own)
            return unequal, unequal.conversion
        network = Bound(stages, operator.matrix.values, operator.noise, operator.rank, own=own)
        return network, network.conversion

    def _is_tied(self) -> bool:
        """Whether a user's weights were trained for one fixed matrix."""
        record = self._own_model().record
        return bool(record.fixed_matrix) and not record.architecture.get("mixed")

    def _own_model(self) -> Model:
        return self.load(self.weights) if self.weights else self.ready_model(max(self.rates()))

    def block_model(self, operator: BlockOperator) -> Model:
        own = self._own_model()
        if not (self.weights or _spans_leading_rows(operator.matrix, own.matrix)):
            return self.load(_MIXED[self.effort])
        return own if self.weights or self.effort == "fast" else self.load(_BEST)


@dataclass
class AnyCsMatrix(MatrixFamily):
    """The nested matrix that AnyCS learned, for rates up to 0.5."""

    block = AnyCs.block

    def make(self, rows: int, block: int, seed: int) -> Array:
        return AnyCs().trained_matrix(rate_of(rows, block)).matrix.given


_BEST = WEIGHTS / "anycs-best.safetensors"
_MIXED = {"best": WEIGHTS / "anycs-best-mixed.safetensors", "fast": WEIGHTS / "anycs-mixed.safetensors"}


def _own_matrix() -> SensingMatrix:
    return AnyCs.ready_model(max(AnyCs.rates())).matrix


def _spans_leading_rows(given: SensingMatrix, nested: SensingMatrix) -> bool:
    """Whatever the rows' scale, order or rounding, as after a round trip through a file."""
    if given.block != nested.block or given.rank > nested.rows:
        return False
    overlap = given.whitened.values @ nested.whitened.values[: given.rank].T
    return bool(np.square(overlap).sum() > 0.999 * given.rank)
