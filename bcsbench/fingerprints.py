"""Hashes of plug-ins, which change whenever their parameters, their files or their code do."""

import hashlib
import inspect
import sys
import uuid
from functools import cache, partial
from pathlib import Path

import numpy as np

from bcsbench.arrays import digest
from bcsbench.errors import InputError
from bcsbench.parameters import Parameters
from bcsbench.scripts import script_files

_HARNESS = Path(__file__).parent
_NO_PART_IN_SCORES = [_HARNESS / name for name in ("cli", "diagnostics", "papers", "reports")]


def fingerprint(plugin: Parameters) -> str:
    kind = type(plugin)
    if "__dataclass_fields__" not in vars(next(base for base in kind.__mro__ if "__init__" in vars(base))):
        raise InputError(f"{kind.__name__} has its own __init__, which hides its parameters. Make it a @dataclass.")
    modules = {base.__module__ for base in kind.__mro__} - {"abc", "builtins"}
    wrapped = [getattr(kind, name) for name in ("function", "network") if hasattr(kind, name)]
    content = [
        kind.__qualname__,
        [*map(_content, [*plugin.options().values(), *wrapped])],
        sorted(map(_source, modules)),
    ]
    return hashlib.sha256(repr(content).encode()).hexdigest()


def as_text(value: object) -> str:
    """A parameter's value, for a label."""
    return f"array {digest(value)[:8]}" if isinstance(value, np.ndarray) else str(value)


@cache
def package_source(name: str) -> str | None:
    """A hash of an imported package's code. A process goes on running the code that it imported, so once is enough."""
    file = Path(getattr(sys.modules.get(name), "__file__", None) or "")
    if file.name != "__init__.py":
        return None
    files = sorted(file.parent.rglob("*.py"))
    return _hash([each for each in files if not any(map(each.is_relative_to, _NO_PART_IN_SCORES))])


def _content(value: object) -> str:
    """A parameter that names a file stands for the file's content, and a function for its code and what it holds."""
    if isinstance(value, Path | str) and _is_file(value):
        return _hash([Path(value)])
    if isinstance(value, partial):
        return repr([*map(_content, [value.func, *value.args, *value.keywords.items()])])
    if isinstance(value, list | tuple):
        return repr([*map(_content, value)])
    if inspect.isfunction(value) and (value.__closure__ or "<" in value.__qualname__):
        return uuid.uuid4().hex
    if inspect.isfunction(value) or inspect.isclass(value):
        return f"{value.__qualname__} {_source(value.__module__)}"
    if hasattr(value, "state_dict"):
        weights = [digest(tensor.detach().cpu().double().numpy()) for tensor in value.state_dict().values()]
        return repr([_content(type(value)), value, weights])
    return fingerprint(value) if isinstance(value, Parameters) else as_text(value)


def _is_file(value: Path | str) -> bool:
    try:
        return Path(value).is_file()
    except OSError:  # text that is too long to be a path
        return False


def _source(module: str) -> str:
    """A hash of the package that a module is in, or else of the script and what it imports from beside it."""
    if package := package_source(module.partition(".")[0]):
        return package
    file = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    # Code with no file, as in a notebook, never matches a stored result.
    return _hash(script_files(file)) if file.is_file() else uuid.uuid4().hex


def _hash(files: list[Path]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
