"""`run` and `simulate`."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bcsbench.api.reporting import report
from bcsbench.core.arrays import Array
from bcsbench.core.errors import InputError
from bcsbench.core.files import user_path
from bcsbench.data.images import read_image
from bcsbench.evaluation.metrics import psnr
from bcsbench.evaluation.settings import AXES
from bcsbench.operators import NamedMatrix
from bcsbench.plugins.methods import SolverArgument
from bcsbench.plugins.scripts import afresh
from bcsbench.runs.cases import Case
from bcsbench.runs.experiment import load_experiment
from bcsbench.runs.plan import Plan
from bcsbench.runs.reuse import planned_again
from bcsbench.runs.runner import Watcher, run_plan
from bcsbench.runs.scoring import PICTURES, Scorer
from bcsbench.runs.store import earlier_origins
from bcsbench.runs.workers import head_start

_recent: deque[Plan] = deque(maxlen=3)
"""So that a row can be solved again even if its image, matrix or solver was only in memory."""


@afresh()
def run(
    config: str | Path | None = None,
    *,
    out: str | Path | None = None,
    isolate: bool = False,
    watcher: Watcher | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Run every combination of `settings`, which are a config file's keys, and return a row for each case.

    With `out`, cases are stored in that folder as they finish, and it gets `results.csv` and `report.html`. With
    `isolate`, as on the command line, they are solved in a child process unless `jobs` says otherwise.

    >>> run(datasets="demo[first=1]", solvers="mmse", rates=[0.1, 0.25])["measurements"].tolist()
    [102, 256]
    """
    experiment, watcher = load_experiment(config, **settings), watcher or Watcher()
    if isolate and experiment.jobs is None and not experiment.scheduler:
        experiment.jobs = 1
    with head_start(experiment):
        plan = Plan(experiment, user_path(out) if out else None)
        for (status, reason), count in plan.refusals().items():
            verb = "Skipping" if status == "skipped" else "Failing"
            watcher.say(f"{verb} {count} of {len(plan)} cases: {reason.rstrip('.')}.")
        if plan.folder:  # now, while a child is still starting
            import_module("bcsbench.reports.outputs")
        results = run_plan(plan, watcher)
    _recent.appendleft(plan)
    if plan.folder:
        report(plan.folder, formats=["png"])
    return results


@afresh()
def simulate(
    image: Array,
    solver: SolverArgument,
    matrix: str | Path | NamedMatrix = "gaussian",
    rate: float | None = None,
    **settings: Any,
) -> Array:
    """Measure and recover an H×W or H×W×3 image of floats in [0, 1], and return it as `run` would score it.

    `settings` are `run`'s, with one value each. Colour is recovered channel by channel, unless `colour="luma"`.

    >>> simulate(np.full((40, 50), 0.2), "mmse", rate=0.5).shape
    (40, 50)
    """
    given, settings = np.asarray(image), {"colour": "rgb"} | settings
    plan = Plan(load_experiment(datasets={"image": given}, solvers=solver, matrices=matrix, rates=rate, **settings))
    if len(plan) > 1:
        raise InputError("`simulate` makes one case. Give each setting one value, or use `run`.")
    (case,) = plan
    estimate = Scorer().solve(case.group.method, case.sensor(), case.task())[1][1]
    has_equal_channels = given.ndim > estimate.ndim and plan.experiment.colour == "rgb"
    return np.dstack([estimate] * 3) if has_equal_channels else estimate


@afresh()
def reconstruction(row: Any, folder: str | Path | None = None, **settings: Any) -> Array:
    """The image behind a row of `run` or `load_results`: from its folder if it was saved there, or else solved again.

    `settings` stand in for what the row cannot name: `solvers`, `datasets` or `matrices` from a script or from memory.

    >>> reconstruction(run(datasets=np.eye(20), solvers="mmse").iloc[0]).shape
    (20, 20)
    """
    if isinstance(row, pd.DataFrame):
        if len(row) != 1:
            raise InputError(f"Give one row, as `rows.iloc[0]` is, not {len(row)}.")
        row = row.iloc[0]
    row = row._asdict() if hasattr(row, "_asdict") else dict(row)
    if not isinstance(row.get("status"), str):
        raise InputError("That row is not one that `run` made, so it has no reconstruction.")
    if row["status"] != "ok":
        raise InputError(f"That case has no reconstruction: {row['detail']}.")
    folder = user_path(place) if isinstance(place := folder or row.get("folder"), str | Path) else None
    if folder and isinstance(row["reconstruction"], str):
        with suppress(InputError):
            original, estimate = (read_image(folder / "images" / Path(row[name]).name) for name in PICTURES)
            if isinstance(row.get("imported"), str):
                return estimate
            if abs(psnr(original, estimate) - row["psnr"]) < 0.01:  # otherwise its 8 bits are too few
                if np.array_equal(original, estimate):  # which a perfect score would hide
                    with suppress(InputError):
                        return _solved_again(row, folder, settings)
                return estimate
    return _solved_again(row, folder, settings)


def _solved_again(row: dict[str, Any], folder: Path | None, settings: dict[str, Any]) -> Array:
    labels = {name: row[name] for name in ("dataset", "image", *AXES)} | {
        "solver": row["spec"],
        "device": row["device"],
    }

    def cases() -> Iterator[Case]:
        for plan in () if settings else _recent:
            yield from (case for case in plan if not case.group.refusal and labels.items() <= case.labels.items())
        yield from planned_again(labels, earlier_origins(folder), **settings)

    for case in cases():
        original, estimate = Scorer().solve(case.group.method, case.sensor(), replace(case.task(), trace=False))[1]
        if abs(psnr(original, estimate) - row["psnr"]) < 0.01:
            return estimate
    raise InputError("Solved again, that case gives another score, so its image, matrix or solver has changed since.")
