"""The Python API: running, reporting, training and exporting. Heavy libraries load only when a call needs them."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bcsbench import threads as thread_control
from bcsbench.arrays import Array
from bcsbench.data.datasets import Dataset, Picture, is_test_set
from bcsbench.data.images import checked_pixels
from bcsbench.errors import InputError, NothingToRun
from bcsbench.matrix_files import write_matrix
from bcsbench.operators import NamedMatrix
from bcsbench.protocols import DEFAULT_BLOCK
from bcsbench.reports.names import FORMATS
from bcsbench.runs.bench import Bench, Row
from bcsbench.runs.contenders import SolverArgument
from bcsbench.runs.experiment import DEFAULT_RATE, load_experiment
from bcsbench.runs.plan import Plan
from bcsbench.runs.results import export_results, load_results, to_frame
from bcsbench.runs.runner import begin, execute
from bcsbench.runs.store import open_store
from bcsbench.runs.workers import open_workers
from bcsbench.sources import matrix_source

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bcsbench.training.checkpoint import Progress

Watcher = Callable[[Iterable[Row], int], Iterable[Row]]
"""Passes rows through as they finish, given how many are to come."""


def run(config: str | Path | None = None, *, out: str | Path | None = None, **settings: Any) -> pd.DataFrame:
    """Run an experiment, and return a row for each case. `settings` are the keys of a config file.

    With `out`, cases are stored in that folder as they finish, and it gets `results.csv` and `report.html`.
    """
    results = run_plan(Plan(load_experiment(config, **settings), Path(out) if out else None))
    if out:
        report(out, formats=["png"])
    return results


def run_plan(plan: Plan, command: str = "", watch: Watcher | None = None) -> pd.DataFrame:
    """Solve the cases that the plan's folder lacks, and return the rows of all its cases."""
    with open_workers(plan.experiment) as workers, open_store(plan.folder, create=True) as store:
        cases = begin(plan, store, command)
        try:
            rows = execute(plan, cases, store, workers)
            for _ in watch(rows, len(cases)) if watch else rows:
                pass
        finally:
            if plan.folder:
                export_results(store, plan.folder)
        results = to_frame(store.row(plan.labels(case), case.key) for case in plan)
    if (results["status"] == "skipped").all():
        raise NothingToRun(f"No case can run: {'; '.join(results['detail'].unique()[:5])}.")
    return results


def simulate(
    image: Array,
    solver: SolverArgument,
    matrix: str | Path | NamedMatrix = "gaussian",
    rate: float | None = None,
    **settings: Any,
) -> Array:
    """Measure and recover one image of floats in [0, 1], and return it as `run` would score it.

    `settings` are `run`'s, with one value each: `noise`, `seeds`, `block`, `protocol`, `threads` and `device`.
    """
    pixels = checked_pixels(np.asarray(image))
    dataset = Dataset("array", (Picture("array", lambda: pixels),), "array")
    plan = Plan(load_experiment(datasets=dataset, solvers=solver, matrices=matrix, rates=rate, **settings))
    if len(plan) > 1:
        raise InputError("`simulate` makes one case. Give each setting one value, or use `run`.")
    (case,) = plan
    sensor = plan.sensor(case.group.pairing, case.seed, case.subject.shape)
    return Bench().solve(case.group.pairing.contender.solver, sensor, plan.task(case))[1][1]


def report(*folders: str | Path, out: str | Path | None = None, formats: Iterable[str] = FORMATS) -> Path:
    """Write tables, plots and `report.html` from stored results. Several folders are merged into `out`."""
    from bcsbench.reports.collected import collect
    from bcsbench.reports.outputs import write_report

    return write_report(collect([*map(Path, folders)]), Path(out) if out else None, formats)


def plot(
    kind: str, results: str | Path | pd.DataFrame, out: str | Path | None = None, *, image: str | None = None
) -> "Figure":
    """A chart of a folder or of `run`'s rows, saved as PNG, SVG or PDF if `out` is given.

    `image` keeps that image's cases alone. A `gallery` needs the folder, which holds the pictures.
    """
    from bcsbench.reports import collected, plots, style

    rows = results if isinstance(results, pd.DataFrame) else collected.located(load_results(results), Path(results))
    figure = plots.draw(kind, rows, image)
    if out:
        style.save(figure, Path(out))
    return figure


def train(
    network: str | Path,
    out: str | Path,
    *,
    device: str = "cpu",
    threads: int | None = None,
    overwrite: bool = False,
    watch: Callable[[float, "Progress"], None] = lambda share, progress: None,
    say: Callable[[str], None] = lambda message: None,
    **settings: Any,
) -> dict[str, Any]:
    """Train a network by name or by recipe file, and return its record. `settings` are the keys of a recipe.

    `watch` gets the share of the budget that is spent after each step, and `say` any remarks.
    """
    from bcsbench.training.recipe import load_recipe
    from bcsbench.training.trainer import Trainer

    recipe = load_recipe(network, **settings)
    with thread_control.limit(threads or thread_control.count()):
        trainer = Trainer(recipe, Path(out), device, overwrite=overwrite)
        for dataset in filter(is_test_set, recipe.datasets):
            say(f"{dataset} is a test set: this network's scores on it will mean nothing.")
        if done := trainer.checkpoint.progress.steps:
            say(f"Resuming from step {done}.")
        return trainer.run(watch).facts()


def export_lsm(
    source: str | Path, rate: float | None = None, out: str | Path | None = None, *, overwrite: bool = False
) -> Array:
    """The m×B² matrix of a network, a weights file or any other MATRIX, written to `out` as .npy, .npz or .mat."""
    origin = matrix_source(source)
    matrix = origin.matrix(origin.rate_for(rate, DEFAULT_RATE), DEFAULT_BLOCK, 0)
    if out:
        write_matrix(matrix.given, Path(out), overwrite=overwrite)
    return matrix.given.copy()
