"""The Python API: a function for each command. Heavy libraries load only when a call needs them."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bcsbench.arrays import Array
from bcsbench.data.datasets import Dataset, Picture
from bcsbench.data.images import grey_if_equal
from bcsbench.errors import InputError
from bcsbench.files import write_atomically
from bcsbench.matrix_files import write_matrix
from bcsbench.operators import NamedMatrix
from bcsbench.plugins import Solver
from bcsbench.protocols import get_protocol
from bcsbench.runs.experiment import DEFAULT_RATE, load_experiment
from bcsbench.runs.plan import Plan
from bcsbench.runs.results import export_results, load_results, to_frame
from bcsbench.runs.runner import Bench, execute
from bcsbench.runs.store import Row, open_store
from bcsbench.sources import matrix_source

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def run(config: str | Path | None = None, *, out: str | Path | None = None, **settings: Any) -> pd.DataFrame:
    """Run an experiment, and return a row for each case. `settings` are the keys of a config file.

    With `out`, cases are stored in that folder as they finish, and it gets `results.csv` and `report.html`.
    """
    return run_plan(Plan(load_experiment(config, **settings), Path(out) if out else None))


def run_plan(plan: Plan, command: str = "", watch: Callable[[Iterable[Row]], Iterable[Row]] = iter) -> pd.DataFrame:
    """`run` for a checked plan. `watch` passes the rows through as they finish."""
    folder = plan.folder
    with open_store(folder, create=True) as store:
        try:
            results = to_frame(watch(execute(plan, store, command)))
        finally:
            if folder:
                export_results(store, folder)
    if folder:
        report(folder)
    return results


def simulate(
    image: Array,
    solver: str | Solver,
    matrix: str | Path | NamedMatrix = "gaussian",
    rate: float | None = None,
    **settings: Any,
) -> Array:
    """Measure and recover one image of floats in [0, 1], and return it as `run` would score it.

    `settings` are `run`'s, with one value each: `noise`, `seeds`, `block`, `protocol`, `threads` and `device`.
    """
    pixels = np.asarray(image)
    if pixels.dtype.kind != "f" or pixels.shape[2:] not in ((), (3,)) or pixels.ndim < 2 or not pixels.size:
        raise InputError(f"The image must be H×W or H×W×3 floats, not {pixels.dtype} of shape {pixels.shape}.")
    if not (pixels.min() >= 0 and pixels.max() <= 1):
        raise InputError(f"The image spans {pixels.min():g} to {pixels.max():g}. Scale it to [0, 1].")
    dataset = Dataset("array", (Picture("array", lambda: grey_if_equal(pixels.astype(np.float64))),), "array")
    plan = Plan(load_experiment(datasets=dataset, solvers=solver, matrices=matrix, rates=rate, **settings))
    if len(plan) > 1:
        raise InputError("`simulate` makes one case. Give each setting one value, or use `run`.")
    return Bench(plan, plan.groups[0]).solve(plan.subjects[0])[1]["reconstruction"]


def report(folder: str | Path) -> Path:
    """Write `report.html`, `summary.csv` and the charts from a folder's stored results."""
    from bcsbench.reports.page import write_report

    return write_report(Path(folder))


def plot(kind: str, results: str | Path | pd.DataFrame, out: str | Path | None = None) -> "Figure":
    """A `timing` or `convergence` chart of a folder or of `run`'s rows, saved as PNG, SVG or PDF if `out` is given."""
    from bcsbench.reports import plots

    figure = plots.draw(kind, results if isinstance(results, pd.DataFrame) else load_results(results))
    if out:
        write_atomically(Path(out), plots.render(figure, Path(out).suffix.lower().removeprefix(".")))
    return figure


def train(
    network: str | Path, out: str | Path, *, device: str = "cpu", overwrite: bool = False, **settings: Any
) -> dict[str, Any]:
    """Train a network by name or by recipe file, and return its record. `settings` are the keys of a recipe."""
    from bcsbench.training.recipe import load_recipe
    from bcsbench.training.trainer import Trainer

    return Trainer(load_recipe(network, **settings), Path(out), device, overwrite=overwrite).run().facts()


def export_lsm(
    source: str | Path, rate: float | None = None, out: str | Path | None = None, *, overwrite: bool = False
) -> Array:
    """The m×B² matrix of a network, a weights file or any other MATRIX, written to `out` as .npy, .npz or .mat."""
    origin = matrix_source(source)
    asked = (origin.fixed_rate or DEFAULT_RATE) if rate is None else rate
    matrix = origin.matrix_for(asked, get_protocol("default").block, 0)
    if out:
        write_matrix(matrix.given, Path(out), overwrite=overwrite)
    return matrix.given.copy()
