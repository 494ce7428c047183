"""Plug-ins, found through entry points and imported on first use."""

from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Generic, TypeVar

from bcsbench.errors import InputError, unknown
from bcsbench.parameters import Parameters
from bcsbench.plugins import Denoiser, MatrixFamily, Solver
from bcsbench.specs import Spec

Plugin = TypeVar("Plugin", bound=Parameters)


@dataclass(frozen=True)
class Registry(Generic[Plugin]):
    kind: str
    group: str
    interface: type[Plugin]

    def names(self) -> list[str]:
        return sorted(_entry_points(self.group))

    def load(self, name: str) -> type[Plugin]:
        entries = _entry_points(self.group)
        if name not in entries:
            raise unknown(self.kind, name, entries)
        try:
            plugin = entries[name].load()
        except Exception as error:  # one broken plug-in must not take `list` down with it
            raise InputError(f"The {self.kind} '{name}' failed to load ({error!r}). Mend its package.") from error
        if not (isinstance(plugin, type) and issubclass(plugin, self.interface)):
            raise InputError(f"The {self.kind} '{name}' must be a subclass of bcsbench.{self.interface.__name__}.")
        if missing := sorted(getattr(plugin, "__abstractmethods__", ())):
            raise InputError(f"The {self.kind} '{name}' lacks the method {missing[0]}.")
        return plugin

    def create(self, spec: Spec) -> Plugin:
        plugin = self.load(spec.name)
        try:
            return plugin.from_options(spec.options)
        except InputError as error:
            raise InputError(f"In {spec}: {error}") from None


@cache
def _entry_points(group: str) -> dict[str, EntryPoint]:
    return {entry.name.lower(): entry for entry in entry_points(group=group)}


SOLVERS = Registry("solver", "bcsbench.solvers", Solver)  # type: ignore[type-abstract]
MATRICES = Registry("matrix", "bcsbench.matrices", MatrixFamily)  # type: ignore[type-abstract]
DENOISERS = Registry("denoiser", "bcsbench.denoisers", Denoiser)  # type: ignore[type-abstract]
