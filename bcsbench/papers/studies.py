"""The papers' experiments, as `experiments.toml` defines them, and their published figures."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from bcsbench.core.errors import unknown
from bcsbench.core.files import read_toml
from bcsbench.core.specs import split_options

QUICK_IMAGES = 2
FILTERED = "+bm3d"
_PAPERS_VARIANTS = {"spl": "spl[schedule=authors,wiener=false,label=spl]"} | {
    name + FILTERED: f"{name}[post=bm3d[fast=true],label={name}{FILTERED}]" for name in ("sda", "reconnet", "dr2-net")
}
"""Where the method that the papers ran is not the default of its name here."""


@dataclass(frozen=True)
class Study:
    name: str
    title: str
    note: str
    runs: list[dict[str, Any]]
    common: dict[str, Any] = field(default_factory=dict)
    shows: Literal["scores", "times", "sizes", "entries"] = "scores"
    when_quick: dict[str, Any] = field(default_factory=dict)
    """Settings that replace the runs' own under `--quick`."""

    def settings(self, *, quick: bool = False) -> list[dict[str, Any]]:
        runs = [self.common | run | (self.when_quick if quick else {}) for run in self.runs]
        for run in runs:
            if "solvers" in run:
                run["solvers"] = [_PAPERS_VARIANTS.get(name, name) for name in run["solvers"]]
            if quick and "datasets" in run:
                run["datasets"] = [f"{split_options(name)[0]}[first={QUICK_IMAGES}]" for name in run["datasets"]]
        return runs

    def published(self) -> pd.DataFrame:
        """An empty `matrix` stands for whichever the solver ran with."""
        figures = pd.read_csv(Path(__file__).with_name("published.csv")).fillna({"dataset": "", "matrix": ""})
        return figures[figures["table"] == self.name]


def studies(name: str) -> list[Study]:
    """The study of this name, or `all`."""
    if name.lower() not in (*_every(), "all"):
        raise unknown("table or figure", name, [*_every(), "all"])
    return [study for study in _every().values() if name.lower() in (study.name, "all")]


@cache
def _every() -> dict[str, Study]:
    return {
        name: Study(name, **parts) for name, parts in read_toml(Path(__file__).with_name("experiments.toml")).items()
    }
