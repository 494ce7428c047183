"""Weights files: half-precision safetensors that record how they were trained."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from bcsbench.errors import InputError
from bcsbench.files import write_atomically

FORMAT_VERSION = 1
FIXED_MATRIX = "fixed_matrix"
"""The tensor that holds a fixed matrix exactly, unless the record names a permanent family."""


@dataclass(frozen=True)
class Record:
    """What a set of weights is, and what went into it."""

    network: str
    rate: float
    block: int
    rows: int
    fixed_matrix: str | None
    """The name of the matrix that it was trained for, or None where the matrix was learned."""
    seed: int
    parameters: int = 0
    multiply_accumulates: int = 0
    """For a 256×256 image."""
    architecture: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    """The recipe, data, steps, minutes, validation score and hardware."""
    variant: str = ""
    """`mri` for weights that take Fourier samples, whose block and rows are 1; or else the network's own word."""

    def facts(self) -> dict[str, Any]:
        """What `list` and the report show beside a network's scores."""
        sizes = {"parameters": self.parameters, "multiply_accumulates": self.multiply_accumulates}
        return {"network": self.network, "variant": self.variant, "rate": self.rate, **sizes, **self.training}


def write_weights(path: Path, tensors: dict[str, Tensor], record: Record) -> None:
    write_tensors(path, {name: _compact(name, tensor) for name, tensor in tensors.items()}, "weights", asdict(record))


def read_weights(path: Path) -> tuple[dict[str, Tensor], Record]:
    tensors, facts = read_tensors(path, "weights")
    return tensors, Record(**facts)


def read_record(path: Path) -> Record:
    return Record(**read_tensors(path, "weights", load=False)[1])


def write_tensors(path: Path, tensors: dict[str, Tensor], kind: str, facts: dict[str, Any]) -> None:
    header = json.dumps({"kind": kind, "format_version": FORMAT_VERSION, "facts": facts}, default=str)
    plain = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()
    }
    write_atomically(path, save(plain, {"bcsbench": header}))


def read_tensors(path: Path, kind: str, *, load: bool = True) -> tuple[dict[str, Tensor], dict[str, Any]]:
    if not path.is_file():
        raise InputError(f"The {kind} file {path} does not exist.")
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["bcsbench"])
            tensors = {name: file.get_tensor(name) for name in file.keys() if load}  # noqa: SIM118
    except (SafetensorError, OSError, KeyError, ValueError):
        raise InputError(f"{path} is damaged, or is no {kind} file that `bcsbench train` wrote.") from None
    if header["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path} comes from a newer release. Upgrade bcsbench.")
    if header["kind"] != kind:
        raise InputError(f"{path} is a {header['kind']} file, not a {kind} file. Let its training finish.")
    return tensors, header["facts"]


def read_state_dict(path: Path) -> dict[str, Tensor]:
    """Another project's `state_dict`, by PyTorch's tensors-only loader and without `DataParallel`'s prefix."""
    state = torch.load(path, map_location="cpu", weights_only=True)
    if isinstance(state, Tensor):
        return {"": state}
    state = next((state[key] for key in ("state_dict", "model", "net") if isinstance(state.get(key), dict)), state)
    return {name.removeprefix("module."): tensor for name, tensor in state.items() if isinstance(tensor, Tensor)}


def _compact(name: str, tensor: Tensor) -> Tensor:
    # Vectors and scalars take no room to speak of, and a norm's variances can leave half precision's range.
    if name == FIXED_MATRIX or tensor.ndim < 2:
        return tensor
    half = tensor.half()
    # A tiny negative weight would round to −0, which a binary matrix would read as positive.
    return torch.where((half == 0) & (tensor < 0), -(2.0**-24), half)
