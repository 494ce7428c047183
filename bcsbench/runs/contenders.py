"""The solvers of an experiment, with the labels and fingerprints that their results carry."""

import hashlib
import sys
import uuid
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from bcsbench.arrays import digest
from bcsbench.errors import InputError
from bcsbench.parameters import Parameters
from bcsbench.plugins import Solver
from bcsbench.post_filter import PostFiltered
from bcsbench.registry import DENOISERS, SOLVERS
from bcsbench.specs import Spec


@dataclass(frozen=True, eq=False)
class Contender:
    label: str
    solver: Solver
    fingerprint: str
    """Changes whenever the solver's parameters or code do, or the harness's code."""


def contender(argument: str | Solver) -> Contender:
    if isinstance(argument, Solver):
        changed = {
            item.name: _text(getattr(argument, item.name))
            for item in fields(argument)
            if item.init and _text(getattr(argument, item.name)) != _text(item.default)
        }
        return Contender(str(Spec(type(argument).__name__, changed)), argument, _fingerprint(argument))
    spec = Spec.parse(argument)
    own = {key: value for key, value in spec.options.items() if key not in ("post", "post_sigma")}
    solver = SOLVERS.create(Spec(spec.name, own))
    labels = spec.normalised(solver).options
    if "post" in spec.options:
        labels["post"] = str(denoiser := Spec.parse(spec.options["post"]))
        solver = PostFiltered(solver, DENOISERS.create(denoiser), spec.options.get("post_sigma"))  # type: ignore[arg-type]
    elif "post_sigma" in spec.options:
        raise InputError(f"In {spec}, post_sigma needs a denoiser. Add post=bm3d.")
    return Contender(str(Spec(spec.name, labels)), solver, _fingerprint(solver))


def _fingerprint(plugin: Parameters) -> str:
    kind = type(plugin)
    if "__dataclass_fields__" not in vars(next(base for base in kind.__mro__ if "__init__" in vars(base))):
        raise InputError(f"{kind.__name__} has its own __init__, which hides its parameters. Make it a @dataclass.")
    modules = sorted({base.__module__ for base in kind.__mro__} - {"abc", "builtins"})
    content = [kind.__qualname__, [*map(_content, plugin.options().values())], [*map(_source, modules)]]
    return hashlib.sha256(repr(content).encode()).hexdigest()


def _text(value: object) -> str:
    return f"array {digest(value)[:8]}" if isinstance(value, np.ndarray) else str(value)


def _content(value: object) -> str:
    """A parameter that names a file stands for the file's content."""
    if isinstance(value, Path) and value.is_file():
        return hashlib.sha256(value.read_bytes()).hexdigest()
    return _fingerprint(value) if isinstance(value, Parameters) else _text(value)


def _source(module: str) -> str:
    """A hash of the package that a module is in, or else of the scripts in its folder, any of which it may import."""
    package = getattr(sys.modules.get(module.partition(".")[0]), "__file__", None) or ""
    file = getattr(sys.modules.get(module), "__file__", None)
    if Path(package).name == "__init__.py":
        files = Path(package).parent.rglob("*.py")
    elif file and Path(file).is_file():
        files = Path(file).parent.glob("*.py")
    else:
        return uuid.uuid4().hex  # code with no file, as in a notebook, never matches a stored result
    return hashlib.sha256(b"".join(each.read_bytes() for each in sorted(files) if each.is_file())).hexdigest()
