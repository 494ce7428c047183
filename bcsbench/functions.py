"""Plain functions as plug-ins. Their further arguments become the plug-in's parameters."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, make_dataclass
from types import SimpleNamespace
from typing import Any, ClassVar, get_type_hints

from bcsbench.arrays import Array
from bcsbench.errors import InputError
from bcsbench.operators import BlockOperator, FourierOperator
from bcsbench.parameters import Parameters
from bcsbench.plugins import MatrixFamily, Solver

_OPERATOR_NAMES = ("operator", "op", "a", "phi", "physics")


@dataclass
class Wrapper(Parameters):
    function: ClassVar[Callable[..., Array]]
    arguments: ClassVar[tuple[str, ...]]

    def __reduce__(self) -> tuple[Any, ...]:
        # The class is made at run time, so another process makes it again from the function.
        return _instance, (type(self).__mro__[1], type(self).function), vars(self)


@dataclass
class FunctionSolver(Wrapper, Solver):
    arguments = ("measurements", "operator")
    operators = (BlockOperator, FourierOperator)

    def solve(self, measurements: Array) -> Array:
        function = type(self).function
        operator_first = next(iter(inspect.signature(function).parameters)).lower() in _OPERATOR_NAMES
        return function(*(measurements, self.operator)[:: -1 if operator_first else 1], **self.options())


@dataclass
class FunctionFamily(Wrapper, MatrixFamily):
    arguments = ("rows", "block", "seed")

    def make(self, rows: int, block: int, seed: int) -> Array:
        return type(self).function(rows, block, seed, **self.options())


def wrap(base: type[Wrapper], function: Callable[..., Array]) -> type[Any]:
    """A plug-in class around a function that takes `base.arguments` first."""
    name, count = getattr(function, "__name__", type(function).__name__), len(base.arguments)
    signature = inspect.signature(function).parameters.values()
    given = [each for each in signature if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    if len(given) < count:
        raise InputError(f"{name} must take ({', '.join(base.arguments)}), then any parameters of its own.")
    if taken := [each.name for each in given[count:] if hasattr(base, each.name) and each.name != "device"]:
        raise InputError(f"{name}'s parameter '{taken[0]}' has a name that bcsbench uses. Rename it.")
    fields = [(each.name, _type(each, function), _field(each.default)) for each in given[count:]]
    namespace = {"function": function, "__doc__": function.__doc__ or name}
    kind = make_dataclass(name, fields, bases=(base,), namespace=namespace, kw_only=True)
    kind.__module__ = __name__
    return kind


def _instance(base: type[Wrapper], function: Callable[..., Array]) -> object:
    return object.__new__(wrap(base, function))


def _type(argument: inspect.Parameter, function: object) -> Any:
    """As annotated, or else as its default is, so that `[passes=5]` arrives as a number."""
    if argument.annotation is not argument.empty:
        with suppress(NameError):  # a name that is imported for type checkers alone
            hints = SimpleNamespace(__annotations__={"hint": argument.annotation})
            return get_type_hints(hints, getattr(function, "__globals__", {}), include_extras=True)["hint"]
    if type(argument.default) is int:
        return int | float
    return type(argument.default) if type(argument.default) in (bool, float, str) else Any


def _field(default: Any) -> Any:
    if default is inspect.Parameter.empty:
        return field()
    return field(default_factory=lambda: default) if type(default).__hash__ is None else field(default=default)
