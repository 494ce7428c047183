"""Matrices in `.npy`, `.npz`, `.mat` and PyTorch files.

A block flattens row by row in NumPy's and PyTorch's files. MATLAB's block-sensing code goes column by column, so
`.mat` files are written that way; they and `.npz` files record their order.
"""

from io import BytesIO
from math import isqrt
from pathlib import Path
from typing import Any, Literal

import numpy as np

from bcsbench.arrays import Array
from bcsbench.errors import InputError
from bcsbench.files import write_atomically
from bcsbench.operators import SensingMatrix

Order = Literal["row", "column"]

FORMAT_VERSION = 1
WRITTEN = (".npy", ".npz", ".mat")
_TORCH = (".pth", ".pt", ".pkl")
_READ = (*WRITTEN, *_TORCH)
_MATRIX_KEYS = ("phi", "sampling.weight")


def write_matrix(matrix: Array, path: Path, *, overwrite: bool = False) -> None:
    suffix = path.suffix.lower()
    if suffix not in WRITTEN:
        raise InputError(f"Cannot write a matrix as {path.name}. End the name in {', '.join(WRITTEN)}.")
    if path.exists() and not overwrite and not _holds(path, matrix):
        raise InputError(f"{path} exists and holds something else. Choose another name, or add --force to replace it.")
    buffer = BytesIO()
    facts: dict[str, Any] = {"block": isqrt(matrix.shape[1]), "format_version": FORMAT_VERSION}
    if suffix == ".npy":
        np.save(buffer, matrix)
    elif suffix == ".npz":
        np.savez(buffer, phi=matrix, order="row", **facts)
    else:
        from scipy.io import savemat

        savemat(buffer, {"phi": _other_order(matrix), "order": "column", **facts})
    write_atomically(path, buffer.getvalue())


def read_matrix(path: Path, order: Order | None = None) -> SensingMatrix:
    """The matrix in a file, which may be stored transposed. `order` overrides what the file records."""
    variables = _variables(path)
    try:
        if not np.array_equal(variables.get("format_version", FORMAT_VERSION), FORMAT_VERSION):
            raise InputError("Its format_version is from a newer release. Upgrade bcsbench.")
        values = _the_matrix(variables)
        matrix = SensingMatrix(values.T if values.shape[0] > values.shape[1] else values)
        recorded = order or str(variables.get("order", "row"))
        if recorded not in ("row", "column"):
            raise InputError(f"Its order is '{recorded}'. Add [order=row] or [order=column] to the file's name.")
        return SensingMatrix(_other_order(matrix.given)) if recorded == "column" else matrix
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def is_weights(path: Path) -> bool:
    """Whether a file is safetensors, whatever it is called: a length, then JSON."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(10)[8:] == b'{"' or path.suffix.lower() == ".safetensors"


def _holds(path: Path, matrix: Array) -> bool:
    try:
        return np.array_equal(read_matrix(path).given, matrix)
    except InputError:
        return False


def _other_order(matrix: Array) -> Array:
    block = isqrt(matrix.shape[1])
    return matrix.reshape(-1, block, block).swapaxes(1, 2).reshape(matrix.shape)


def _variables(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"The matrix file {path} does not exist.")
    suffix = path.suffix.lower()
    if suffix not in _READ:
        raise InputError(f"Cannot read a matrix from {path.name}. Save it as one of {', '.join(WRITTEN)}.")
    try:
        if suffix == ".mat":
            from pymatreader import read_mat

            return dict(read_mat(path))
        if suffix in _TORCH:
            from bcsbench.networks.weights import read_state_dict

            # A sampling convolution's filters are the matrix's rows.
            return {key: value.flatten(1).numpy() for key, value in read_state_dict(path).items() if value.ndim > 1}
        loaded = np.load(path, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"phi": loaded}
        with loaded:
            return dict(loaded)
    except Exception as error:  # each library has its own errors for a damaged file
        raise InputError(f"Cannot read {path} as a {suffix} file of numbers ({type(error).__name__}).") from error


def _the_matrix(variables: dict[str, Any]) -> Array:
    arrays = {key: value.toarray() if hasattr(value, "toarray") else value for key, value in variables.items()}
    candidates = [key for key in arrays if key.lower() in _MATRIX_KEYS] or [
        key for key, value in arrays.items() if isinstance(value, np.ndarray) and value.ndim == 2 and value.size > 1
    ]
    if len(candidates) != 1:
        raise InputError(f"It has {len(candidates)} 2-D arrays ({', '.join(candidates)}). Name the matrix 'phi'.")
    return np.atleast_2d(arrays[candidates[0]])
