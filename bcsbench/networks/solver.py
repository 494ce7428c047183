"""The solver that wraps a trained network."""

import hashlib
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, ClassVar, Literal, cast

import numpy as np
import torch

from bcsbench.core.arrays import Array
from bcsbench.core.errors import Declined, InputError
from bcsbench.core.files import user_path
from bcsbench.core.parameters import parameter
from bcsbench.core.specs import Spec, names_a_script
from bcsbench.data.weights_files import Record, read_record
from bcsbench.networks.devices import get_device, gpu_name
from bcsbench.networks.inference import TILE, Inference
from bcsbench.networks.network import Network, build
from bcsbench.networks.sampling import FixedSampling, FourierSampling, Sampling
from bcsbench.networks.weights import FIXED_MATRIX, read_weights
from bcsbench.operators import BlockOperator, NamedMatrix, Operator, SensingMatrix, measurement_count
from bcsbench.plugins.interfaces import MatrixFamily, Solver
from bcsbench.plugins.registry import MATRICES, SOLVERS

MRI = "mri"
NO_WEIGHTS = "no weights"
_MOST_MRI_PIXELS = 1024 * 1024


@dataclass(frozen=True, eq=False)
class Model:
    """A network with its weights loaded."""

    network: Network
    record: Record
    file: Path

    @cached_property
    def matrix(self) -> SensingMatrix:
        return self.network.sampling.sensing_matrix()

    @cached_property
    def facts(self) -> dict[str, Any]:
        return self.record.facts() | {"sha256": hashlib.sha256(self.file.read_bytes()).hexdigest()}


@dataclass
class NetworkSolver(Solver):
    """Registering a subclass as a solver also makes its name trainable, and a matrix."""

    name: ClassVar[str]
    """The name that it is registered under."""
    network: ClassVar[type[Network]]
    sampling: ClassVar[type[Sampling]] = FixedSampling
    """How its matrix is learned. A fixed one is `gaussian`, unless training is given another."""
    block: ClassVar[int] = 32
    folder: ClassVar[Path | None] = None
    """Where its shipped weights are, each named NAME_RATE.safetensors."""
    matrix_name: ClassVar[str | None] = None
    """What result rows call the learned matrix of its shipped weights, if not by its own name."""
    recipe: ClassVar[dict[str, Any]] = {}
    """Training settings that suit it better than the trainer's defaults."""

    weights: Path | None = parameter(None, "a file from `bcsbench train`, in place of the shipped weights")
    precision: Literal["auto", "float32"] = parameter("auto", "auto lets features be bfloat16 where hardware has it")
    _prepared_for: tuple[object, ...] | None = field(default=None, init=False, repr=False, compare=False)

    @classmethod
    def shipped(cls) -> dict[float, Path]:
        files = cls.folder.glob(f"{cls.name}_*.safetensors") if cls.folder else []
        return dict(sorted((float(file.stem.removeprefix(f"{cls.name}_")), file) for file in files))

    @classmethod
    def rates(cls) -> list[float]:
        """The rates that it runs at without training."""
        return list(cls.shipped())

    @classmethod
    def records(cls) -> list[Record]:
        """What is known of the weights that it has ready, without loading them."""
        mri = cls.folder.glob(f"{cls.name}-{MRI}.safetensors") if cls.folder else []
        return [read_record(file) for file in (*cls.shipped().values(), *mri)]

    @classmethod
    def ready_model(cls, rate: float) -> Model:
        """The model at one of `rates()`."""
        return cls.load(cls.shipped()[rate])

    @classmethod
    def load(cls, path: Path) -> Model:
        path = user_path(path)
        return _load(cls, path, path.stat().st_mtime_ns if path.exists() else 0)

    @classmethod
    def stored_architecture(cls, record: Record, tensors: dict[str, torch.Tensor]) -> dict[str, Any]:
        """The options that rebuild a file's network. Override it for files from before a default changed."""
        return record.architecture

    def model(self, rate: float) -> Model:
        if self.weights:
            model = self.load(self.weights)
            if model.record.variant == MRI:
                raise Declined(f"{self.weights} was trained for MRI; give a mask with -m")
            if measurement_count(rate, model.record.block) != model.record.rows:
                raise Declined(f"{self.weights} was trained for rate {model.record.rate:g}, not {rate:g}")
            return model
        return self.ready_model(self.ready_rate(rate))

    def ready_rate(self, rate: float) -> float:
        """The one of `rates()` that takes as many measurements as this rate."""
        rows = measurement_count(rate, self.block)
        for ready in self.rates():
            if measurement_count(ready, self.block) == rows:
                return ready
        for record in self.records():  # some authors round their rates to another number of rows
            if record.rows == rows and record.variant != MRI:
                return record.rate
        rates = ", ".join(f"{ready:g}" for ready in self.rates()) or "none"
        raise Declined(
            f"{self.name} has {NO_WEIGHTS} for rate {rate:g} (it has {rates}); make some with `bcsbench train` and "
            f"pass the file as -s {self.name}[weights=FILE] or -m FILE"
        )

    def mri_model(self, rate: float) -> Model:
        """The weights for Fourier samples, when no file is given."""
        if not (self.folder and (file := self.folder / f"{self.name}-{MRI}.safetensors").exists()):
            raise Declined(f"{self.name} has {NO_WEIGHTS} for MRI; make some with `bcsbench train -m radial`")
        return self.load(file)

    def own_rate(self) -> float | None:
        record = self.load(self.weights).record if self.weights else None
        return record.rate if record and record.variant != MRI else None

    def own_matrix(self, rate: float) -> NamedMatrix | None:
        return self.trained_matrix(rate)

    def own_matrix_label(self) -> tuple[str, int]:
        fixed = next((record.fixed_matrix for record in self.records() if record.variant != MRI), None)
        return self.weights.name if self.weights else fixed or self.matrix_name or self.name, self.block

    def trained_matrix(self, rate: float) -> NamedMatrix:
        model = self.model(rate)
        learned_name = self.weights.name if self.weights else self.matrix_name or self.name
        name = model.record.fixed_matrix or learned_name
        is_drawn = name.partition("[")[0] in MATRICES.names() and model.record.fixed_matrix
        return NamedMatrix(name, model.matrix, model.record.seed if is_drawn else None)

    def check(self, operator: Operator) -> None:
        self.model_for(operator)

    def describe(self, operator: Operator) -> dict[str, Any]:
        return self.model_for(operator).facts

    def prepare(self, operator: Operator) -> None:
        super().prepare(operator)
        model, exact = self.model_for(operator), self.precision == "float32"
        if not operator.blockwise:
            network = deepcopy(model.network)
            assert isinstance(network.sampling, FourierSampling)
            network.sampling.use(self.operator.mask)
            self.inference, self._prepared_for = Inference(network, get_device(self.device), exact=exact), None
        elif self._prepared_for != (wanted := (model, self.operator.matrix.digest, operator.noise, self.device, exact)):
            network, conversion = self.bound(model, self.operator)
            self.inference = Inference(network, get_device(self.device), exact=exact)
            self.conversion, self._prepared_for = torch.from_numpy(conversion.T), wanted

    def remarks(self) -> dict[str, str | None]:
        return {
            "precision": "bfloat16" if self.inference.reduced else "float32",
            "gpu": gpu_name(self.inference.device),
        }

    def bound(self, model: Model, operator: BlockOperator) -> tuple[Network, Array]:
        """The network as it is to run, and the m×m map from the operator's measurements to those that it takes."""
        return model.network, model.network.sampling.conversion()

    def solve(self, measurements: Array) -> Array:
        if not self.operator.blockwise:
            return self.inference(torch.from_numpy(self.operator.least_norm(measurements))[..., None])
        return self.inference(torch.tensor(measurements, dtype=torch.float64) @ self.conversion)

    def warm_up(self, measurements: Array) -> None:
        if not self.operator.blockwise:
            return super().warm_up(measurements)
        # A large image's tiles all take the same paths as its first.
        side = 2 * TILE // self.operator.block
        self.solve(measurements[:side, :side])

    def model_for(self, operator: Any) -> Model:
        if operator.blockwise:
            return self.block_model(operator)
        if operator.shape[0] * operator.shape[1] > _MOST_MRI_PIXELS:
            raise Declined("networks take MRI slices of up to 1024×1024, since those cannot be tiled")
        model = self.load(self.weights) if self.weights else self.mri_model(operator.rate)
        if model.record.variant != MRI:
            raise Declined(f"{self.weights} was trained for block sensing, not for MRI")
        return model

    def block_model(self, operator: BlockOperator) -> Model:
        rate = self.own_rate() or min(self.rates(), key=lambda ready: abs(ready - operator.rate), default=operator.rate)
        model = self.model(rate)
        own, given = model.matrix.values, operator.matrix.values
        if own is not given and (own.shape != given.shape or not np.allclose(own, given, atol=1e-6)):
            raise Declined(f"{self.name} works only with the matrix that it was trained for")
        return model


def network_solver(name: str) -> type[NetworkSolver]:
    solver = SOLVERS.load(name if names_a_script(name) else name.lower())
    if not issubclass(solver, NetworkSolver):
        raise InputError(f"{name} is not a network. `bcsbench list` shows the networks.")
    if not (hasattr(solver, "name") if names_a_script(name) else getattr(solver, "name", None) == name.lower()):
        wanted = name.rpartition(":")[2].lower()
        raise InputError(f"{solver.__name__} is known as {name}, so it needs `name = '{wanted}'`.")
    return solver


@lru_cache(maxsize=64)
def _load(solver: type[NetworkSolver], path: Path, modified: int) -> Model:
    tensors, record = read_weights(path)
    if record.network != solver.name:
        raise InputError(f"{path} holds weights for {record.network}, not {solver.name}. Use {record.network}.")
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError(f"{path} holds non-finite weights. Train it again.")
    if record.variant == MRI:
        sampling: Sampling = FourierSampling()
    elif record.fixed_matrix is None:
        sampling = solver.sampling(tensors["sampling.weight"].numpy())
    elif FIXED_MATRIX in tensors:
        sampling = FixedSampling(tensors.pop(FIXED_MATRIX).numpy())
    elif (spec := Spec.parse(record.fixed_matrix)).name not in MATRICES.names():
        raise InputError(f"{path} was trained for the matrix {spec.name}, which is not installed.")
    else:
        family = cast(MatrixFamily, MATRICES.create(spec))
        sampling = FixedSampling(family.make(record.rows, record.block, record.seed))
    network = build(solver.network, sampling, architecture=solver.stored_architecture(record, tensors))
    try:
        network.load_state_dict(tensors)
    except RuntimeError:
        raise InputError(f"The layers in {path} are not those of {solver.name}. Train it again.") from None
    return Model(network.eval(), record, path)
