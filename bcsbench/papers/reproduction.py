"""`reproduce`: run a paper's experiments, and write each beside its published figures."""

from collections.abc import Iterator
from itertools import product
from math import inf
from pathlib import Path
from typing import Any

import pandas as pd

from bcsbench.api.reporting import plot
from bcsbench.api.training import train
from bcsbench.core import threads
from bcsbench.core.errors import InputError, NothingToRun
from bcsbench.core.output_names import FORMATS
from bcsbench.core.own_files import csv_bytes, refuse_foreign, write_own
from bcsbench.core.specs import Spec
from bcsbench.diagnostics.diagnosis import excess_kurtosis
from bcsbench.evaluation.protocols import DEFAULT_BLOCK
from bcsbench.networks.solver import NetworkSolver, network_solver
from bcsbench.papers import comparison
from bcsbench.papers.presentation import as_table
from bcsbench.papers.studies import Study, studies
from bcsbench.plugins.matrix_arguments import matrix_source
from bcsbench.plugins.registry import SOLVERS
from bcsbench.reports import style
from bcsbench.reports.diagnostic_figures import histograms
from bcsbench.reports.outputs import write_tables
from bcsbench.runs.experiment import load_experiment
from bcsbench.runs.plan import Plan
from bcsbench.runs.results import to_frame
from bcsbench.runs.runner import Watcher, run_plan
from bcsbench.runs.store import open_store

DEFAULT_FOLDER = Path("runs/reproduce")
_MOST_JOBS = 8


def reproduce(
    name: str,
    out: str | Path = DEFAULT_FOLDER,
    *,
    quick: bool = False,
    train_missing: float | None = None,
    **settings: Any,
) -> dict[str, pd.DataFrame]:
    """Each experiment's cells: measured, published, and the difference.

    `train_missing` is the minutes for each network and rate without weights. `settings` are `run`'s `jobs`,
    `threads`, `scheduler` and `device`.
    """
    reproduction = Reproduction(name, Path(out), quick=quick, train_missing=train_missing, **settings)
    return {study.name: cells for study, cells in reproduction.run(Watcher())}


class Reproduction:
    """The experiments share one results folder, so that a case that two of them need is solved once."""

    def __init__(
        self, name: str, folder: Path, *, quick: bool = False, train_missing: float | None = None, **settings: Any
    ) -> None:
        if train_missing is not None and not 0 < train_missing < inf:
            raise InputError(f"--train-missing needs a number of minutes above zero, not {train_missing:g}.")
        self.minutes = train_missing
        self.studies, self.folder, self.quick = studies(name), folder, quick
        self.settings = {key: value for key, value in settings.items() if value is not None}
        load_experiment(**self.settings)
        self.failed = False
        refuse_foreign(
            folder / f"{self.stem(each)}.{suffix}"
            for each in self.studies
            for suffix in ("csv", "md", "tex", *(FORMATS if each.shows in ("times", "entries") else ()))
        )

    def missing(self) -> list[tuple[str, float]]:
        """The networks and rates that have no weights, shipped or trained here."""
        wanted = (pair for study in self.studies for run in study.settings() for pair in _unshipped(run))
        return [pair for pair in dict.fromkeys(wanted) if not self._weights(*pair).exists()]

    def run(self, watcher: Watcher) -> Iterator[tuple[Study, pd.DataFrame]]:
        """Train and solve what the folder lacks, and give each study's cells once its files are written."""
        with open_store(self.folder, create=True):  # which marks the folder as ours
            pass
        for network, rate in self.missing() if self.minutes else ():
            self._train(network, rate)
        for study in self.studies:
            yield study, self._study(study, watcher)

    def _train(self, network: str, rate: float) -> None:
        shipped = (solver := network_solver(network)).shipped()
        nearest = shipped[min(shipped, key=lambda ready: abs(ready - rate))] if shipped else None
        # A network of fully connected layers alone has nothing that carries over to another rate.
        has_filters = nearest and any(weight.ndim == 4 for weight in solver.load(nearest).network.parameters())
        options = {key: value for key, value in self.settings.items() if key in ("device", "threads")}
        start = str(nearest) if has_filters else None
        train(network, self._weights(network, rate), rate=rate, minutes=self.minutes, start=start, **options)

    def plans(self, study: Study) -> Iterator[tuple[dict[str, Any], Plan | str]]:
        """Each run's settings, with its plan or else the reason why none of its cases can run."""
        cores, runs = threads.count(), study.settings(quick=self.quick) if study.shows in ("scores", "times") else []
        if study.shows == "times":  # a thread count that is asked for keeps these cases apart from the tables'
            how = {"threads": cores} | self.settings | {"jobs": 1, "scheduler": None}
        else:
            jobs = min(max(cores // self.settings.get("threads", 1), 1), _MOST_JOBS)
            how = ({} if "scheduler" in self.settings else {"jobs": jobs}) | self.settings
        for run in runs:
            trained = [
                (name, rate) for name, rate in dict.fromkeys(_unshipped(run)) if self._weights(name, rate).exists()
            ]
            extra = [
                {"solvers": [f"{name}[weights={self._weights(name, rate)}]"], "rates": [rate]} for name, rate in trained
            ]
            for settings in [run, *(run | each for each in extra)]:
                try:
                    yield settings, Plan(load_experiment(None, **settings, **how, save_images=1), self.folder)
                except NothingToRun as reason:
                    yield settings, str(reason)

    def _study(self, study: Study, watcher: Watcher) -> pd.DataFrame:
        stem = self.stem(study)
        if study.shows == "sizes":
            cells = comparison.beside_published(study, _sizes(study))
        elif study.shows == "entries":
            cells = self._entries(study)
        else:
            parts = [
                _skipped(settings, plan) if isinstance(plan, str) else run_plan(plan, watcher)
                for settings, plan in self.plans(study)
            ]
            results = pd.concat(parts, ignore_index=True)
            self.failed |= bool((results["status"] == "failed").any())
            cells = comparison.scores(study, results)
            if study.shows == "times":
                style.save_as(plot("timing", results), self.folder, stem)
        write_own(self.folder / f"{stem}.csv", csv_bytes(cells.round(6)))
        write_tables([as_table(study, cells)], self.folder, stem)
        return cells

    def stem(self, study: Study) -> str:
        return study.name + "-quick" * self.quick

    def _weights(self, network: str, rate: float) -> Path:
        return self.folder.resolve() / "weights" / f"{network}_{rate:g}.safetensors"

    def _entries(self, study: Study) -> pd.DataFrame:
        (run,) = study.settings()
        pairs = list(product(run["matrices"], run["rates"]))
        matrices = {
            f"{name}, rate {rate:g}": matrix_source(name).matrix(rate, DEFAULT_BLOCK, 0) for name, rate in pairs
        }
        with style.styled():
            style.save_as(histograms(matrices), self.folder, self.stem(study))
        cells = pd.DataFrame(pairs, columns=["matrix", "rate"])
        return cells.assign(excess_kurtosis=[*map(excess_kurtosis, matrices.values())])


def _unshipped(run: dict[str, Any]) -> Iterator[tuple[str, float]]:
    for spec in run.get("solvers", []) if "datasets" in run and "matrices" not in run else []:
        if issubclass(solver := SOLVERS.load(name := Spec.parse(spec).name), NetworkSolver):
            yield from ((name, rate) for rate in run["rates"] if rate not in solver.rates())


def _sizes(study: Study) -> pd.DataFrame:
    (run,), rows = study.settings(), []
    for name, rate in product(run["solvers"], run["rates"]):
        record = next(record for record in network_solver(name).records() if record.rate == rate)
        rows.append((name, rate, record.parameters / 1e6, record.multiply_accumulates / 1e9))
    return pd.DataFrame(rows, columns=["solver", "rate", "parameters", "macs"])


def _skipped(settings: dict[str, Any], reason: str) -> pd.DataFrame:
    cell = {"image": "", "block": 0, "noise": 0.0, "seed": 0, "status": "skipped", "detail": reason, "threads": 1}
    cell |= {"protocol": settings.get("protocol", "default"), "jobs": 1, "device": "cpu", "machine": ""}
    grid = product(settings["datasets"], [Spec.parse(spec).name for spec in settings["solvers"]], settings["rates"])
    return to_frame(
        cell | {"dataset": dataset, "solver": name, "matrix": name, "rate": rate} for dataset, name, rate in grid
    )
