"""ISTA-Net and ISTA-Net+ (Zhang and Ghanem, CVPR 2018) and OPINE-Net+ (Zhang, Zhao and Gao, IEEE JSTSP 2020).

Each phase takes a gradient step r = x − ρΦᵀ(Φx − y) and then G(soft(F(r))), where training pulls G towards the
inverse of F. By default they run their authors' released weights, which are downloaded on first use.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from bcsbench.data.downloads import Collection, DownloadError
from bcsbench.errors import Declined
from bcsbench.networks.inference import sizes
from bcsbench.networks.layers import convolution, each_block
from bcsbench.networks.network import Network, build, squared_error
from bcsbench.networks.sampling import BinarySampling, FourierSampling, LinearDecoder, Sampling
from bcsbench.networks.solver import MRI, Model, NetworkSolver
from bcsbench.networks.weights import Record, read_state_dict
from bcsbench.operators import BlockOperator, FourierOperator, Operator

from .winograd import Chain

CHECKPOINTS = Collection(Path(__file__).with_name("manifest.json"), "BCSBENCH_CHECKPOINTS")
_RELEASED_ROWS = {0.01: 10, 0.04: 43, 0.1: 109, 0.25: 272, 0.3: 327}
_MRI_RATES = (0.1, 0.2, 0.3, 0.4, 0.5)
_RELEASE = {"data": "the authors' release"}

Variant = Literal["basic", "plus", "opine"]


def _layers(*channels: int, scale: float = 1.0) -> nn.Sequential:
    """Bias-free convolutions with ReLU between them. `scale` is the last one's."""
    layers: list[nn.Module] = []
    for index in range(1, len(channels)):
        last = index == len(channels) - 1
        layers += [convolution(*channels[index - 1 : index + 1], bias=False, scale=scale if last else 1), nn.ReLU(True)]
    return nn.Sequential(*layers[:-1])


class Phase(nn.Module):
    def __init__(self, design: Variant) -> None:
        super().__init__()
        self.compiled: Chain | None = None
        self.residual = design != "basic"
        channels = 32 if self.residual else 1
        self.step = nn.Parameter(torch.tensor([0.5]))
        self.threshold = nn.Parameter(torch.tensor([0.01]))
        self.lift = _layers(1, 32) if self.residual else nn.Sequential()
        self.analysis = _layers(channels, 32, 32)
        self.synthesis = _layers(32, 32, channels, scale=1 if self.residual else 0.01)
        self.lower = _layers(32, 1, scale=0.01) if self.residual else nn.Sequential()
        if design == "opine":
            self.lower = nn.Sequential(nn.ReLU(True)) + _layers(32, 32, 32) + _layers(32, 1, scale=0.01)
        if not self.residual:
            # With no skip connection, the image is carried by the first channel until training finds better.
            for layer in (self.analysis[0], self.analysis[2], self.synthesis[0], self.synthesis[2]):
                nn.init.dirac_(layer.get_parameter("weight")[:1, : 1 if layer is self.synthesis[-1] else None])

    def forward(self, image: Tensor, asymmetries: list[Tensor] | None = None) -> Tensor:
        if self.compiled and image.is_cpu:
            output = self.compiled(image)
        else:
            lifted = self.lift(image)
            coefficients = self.analysis(lifted)
            if asymmetries is not None:
                asymmetries.append((self.synthesis(coefficients) - lifted).square().mean())
            output = self.lower(self.synthesis(self._soft(coefficients)))
        return image + output if self.residual else output

    def _soft(self, coefficients: Tensor) -> Tensor:
        return (coefficients.abs() - self.threshold).relu_() * coefficients.sign()

    def fold(self) -> None:
        before, after = self.lift + self.analysis, self.synthesis + self.lower
        self.compiled = Chain([*before, float(self.threshold), *after])


class IstaNetwork(Network):
    design: ClassVar[Variant] = "basic"
    # In bfloat16, the released weights' scores would move by up to 0.01 dB.
    reduced_precision = False
    own_threads = True

    def __init__(self, sampling: Sampling, phases: PositiveInt = 9) -> None:
        super().__init__(sampling)
        self.whole_image = self.design == "opine" or isinstance(sampling, FourierSampling)
        self.initial = None if self.whole_image else LinearDecoder(sampling)
        self.phases = nn.ModuleList(Phase(self.design) for _ in range(phases))

    def forward(self, measurements: Tensor, asymmetries: list[Tensor] | None = None) -> Tensor:
        image: Tensor = (self.initial or self.sampling.adjoint)(measurements)
        for phase in self.phases:
            assert isinstance(phase, Phase)
            image = image - phase.step * self.sampling.adjoint(self.sampling(image) - measurements)
            proximal = partial(phase, asymmetries=asymmetries)
            image = proximal(image) if self.whole_image else each_block(proximal, image, self.sampling.block)
        return image

    def objective(self, images: Tensor) -> Tensor:
        penalties = [self.sampling.orthogonality_error()] if self.design == "opine" else []
        return squared_error(self(self.sampling(images), penalties), images) + 0.01 * sum(penalties)


class IstaPlusNetwork(IstaNetwork):
    design = "plus"


class OpineNetwork(IstaNetwork):
    design = "opine"
    context = 132


@dataclass
class IstaNet(NetworkSolver):
    """Nine learned ISTA phases on each block; the authors' weights (Zhang and Ghanem)."""

    name = "ista-net"
    network: ClassVar[type[IstaNetwork]] = IstaNetwork
    block = 33
    recipe: ClassVar = {"crop": 33, "batch": 16}

    # These go with the solver to other machines, which may have no way to download them.
    _models: dict[tuple[bool, float], Model] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def rates(cls) -> list[float]:
        return [rate for rate in _RELEASED_ROWS if rate < 0.3 or cls.network.design != "opine"]

    @classmethod
    def records(cls) -> list[Record]:
        return [_released_record(cls, rate) for rate in cls.rates()]

    @classmethod
    def ready_model(cls, rate: float) -> Model:
        with _declined_offline(cls):
            return _released(cls, rate)

    def model_for(self, operator: Operator) -> Model:
        is_block = isinstance(operator, BlockOperator)
        kept = self._models.get(key := (is_block, operator.rate))
        if kept is None or (isinstance(operator, BlockOperator) and kept.matrix.digest != operator.matrix.digest):
            kept = self._models[key] = super().model_for(operator)
        return kept


@dataclass
class IstaNetPlus(IstaNet):
    """ISTA-Net in the residual domain; the authors' weights (Zhang and Ghanem)."""

    name = "ista-net-plus"
    network = IstaPlusNetwork
    operators = (BlockOperator, FourierOperator)

    @classmethod
    def records(cls) -> list[Record]:
        return [*super().records(), *map(_mri_record, _MRI_RATES)]

    def mri_model(self, rate: float) -> Model:
        nearest = min(_MRI_RATES, key=lambda ready: abs(ready - rate))
        if abs(nearest - rate) > 0.03:
            raise Declined(f"{self.name} has MRI weights for rates {', '.join(map(str, _MRI_RATES))} only")
        with _declined_offline(type(self)):
            return _released_mri(nearest)


@dataclass
class OpineNetPlus(IstaNet):
    """A learned binary matrix and nine phases over the whole image; the authors' weights (Zhang, Zhao and Gao)."""

    name = "opine-net-plus"
    network = OpineNetwork
    sampling = BinarySampling
    recipe: ClassVar = {"crop": 66, "batch": 4}


_RELEASED_NAMES = {
    "lambda_step": "step",
    "soft_thr": "threshold",
    "conv_D": "lift.0.weight",
    "conv1_forward": "analysis.0.weight",
    "conv2_forward": "analysis.2.weight",
    "conv1_backward": "synthesis.0.weight",
    "conv2_backward": "synthesis.2.weight",
    "conv_G": "lower.0.weight",
    "conv1_G": "lower.1.weight",
    "conv2_G": "lower.3.weight",
    "conv3_G": "lower.4.weight",
}


@cache
def _released(solver: type[IstaNet], rate: float) -> Model:
    from pymatreader import read_mat

    percent = round(rate * 100)
    if solver.network.design == "opine":
        (file,) = CHECKPOINTS.fetch("opine-net", [f"plus_{percent}.pkl"])
        released = read_state_dict(file)
        state = {"sampling.weight": torch.where(released.pop("Phi") >= 0, 1.0, -1.0) * released.pop("Phi_scale")}
    else:
        names = f"{solver.network.design}_{percent}.pkl", f"phi_0_{percent}_1089.mat"
        file, matrix, start = CHECKPOINTS.fetch("ista-net", [*names, f"Initialization_Matrix_{percent}.mat"])
        released = read_state_dict(file)
        state = {
            "sampling.weight": torch.tensor(read_mat(matrix)["phi"]),
            "initial.weight": torch.tensor(read_mat(start)["Qinit"]),
        }
    sampling = Sampling(state["sampling.weight"].numpy())
    network = build(solver.network, sampling)
    network.load_state_dict(state | _renamed(released))
    return Model(network.eval(), _released_record(solver, rate), file)


@cache
def _released_mri(rate: float) -> Model:
    (file,) = CHECKPOINTS.fetch("ista-net", [f"mri_plus_{round(rate * 100)}.pkl"])
    network = build(IstaPlusNetwork, FourierSampling())
    network.load_state_dict(_renamed(read_state_dict(file)))
    return Model(network.eval(), _mri_record(rate), file)


def _renamed(released: dict[str, Tensor]) -> dict[str, Tensor]:
    places = {key: key.split(".") for key in released}
    return {f"phases.{phase}.{_RELEASED_NAMES[layer]}": released[key] for key, (_, phase, layer) in places.items()}


@contextmanager
def _declined_offline(solver: type[IstaNet]) -> Iterator[None]:
    try:
        yield
    except DownloadError as error:
        raise Declined(f"{solver.name} needs its authors' weights. {error}") from None


def _mri_record(rate: float) -> Record:
    return Record(IstaNetPlus.name, rate, 1, 1, "radial", 0, training=_RELEASE, variant=MRI, **_mri_sizes())


@cache
def _mri_sizes() -> dict[str, Any]:
    return sizes(build(IstaPlusNetwork, FourierSampling()))


@cache
def _released_record(solver: type[IstaNet], rate: float) -> Record:
    rows = _RELEASED_ROWS[rate]
    counts = sizes(build(solver.network, Sampling(np.eye(rows, 33**2))))
    if solver.network.design != "opine":
        counts["parameters"] -= 2 * rows * 33**2  # the matrix and the linear start were given, not learned
    return Record(solver.name, rate, 33, rows, None, 0, training=_RELEASE, **counts)  # type: ignore[arg-type]
