"""Running a plan's cases: measure, solve under the clock, score, store."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bcsbench import metrics, threads
from bcsbench.arrays import Array, digest
from bcsbench.data.images import encode_png
from bcsbench.errors import Declined
from bcsbench.files import write_atomically
from bcsbench.machine import describe_machine, keep_freed_memory, versions
from bcsbench.operators import BlockOperator
from bcsbench.protocols import measure
from bcsbench.runs.plan import Group, Plan, Subject
from bcsbench.runs.store import Row, Store


def execute(plan: Plan, store: Store, command: str = "") -> Iterator[Row]:
    """Each case's row as it finishes. Cases that the store already holds are not solved again."""
    folder = plan.folder
    origins = {
        "datasets": {dataset.name: dataset.origin for dataset in plan.datasets},
        "matrices": {source.name: source.origin for source in plan.sources},
    }
    names = {kind: list(named) for kind, named in origins.items()} | {
        "solvers": [each.label for each in plan.contenders]
    }
    setting = {"config": plan.experiment.options() | names, "origins": origins, "command": command}
    store.begin_run(setting | {"versions": versions(), "machine": describe_machine()})
    for group in plan.groups:
        bench = Bench(plan, group)
        for subject in group.subjects:
            labels, key = plan.labels(group, subject), group.key(subject)
            saves = folder is not None and subject.shown
            row = store.finished(labels, key)
            if row and ("trace" in row or not plan.experiment.trace) and (not saves or _has_images(row, folder)):
                yield row | {"reused": True}
                continue
            result, images = bench.run(subject)
            if folder and saves:
                result |= {column: _save(image, folder) for column, image in images.items()}
            store.add(labels, key, result)
            yield labels | result


class Bench:
    """Runs one group's cases. Only solving gets the run's threads: idle ones spin, and spoil timings."""

    def __init__(self, plan: Plan, group: Group) -> None:
        self.plan, self.group, self.solver = plan, group, group.pairing.contender.solver
        self.setup_seconds: float | None = None
        keep_freed_memory()

    def run(self, subject: Subject) -> tuple[Row, dict[str, Array]]:
        """A case's result columns, and its images."""
        try:
            return self.solve(subject)
        except Declined as reason:
            return {"status": "skipped", "detail": str(reason)}, {}
        except Exception as error:  # a plug-in's fault costs only its own case
            return {"status": "failed", "detail": f"{type(error).__name__}: {error}"}, {}

    @threads.limit(1)
    def solve(self, subject: Subject) -> tuple[Row, dict[str, Array]]:
        """The same, but a fault is raised."""
        protocol, operator = self.plan.protocol, self.group.operator
        if operator is None:
            raise Declined(self.group.refusal)
        original = protocol.original(subject.grey(), operator.block)
        measurements = measure(operator, original, self.group.pairing.seed)
        if self.setup_seconds is None:
            start = time.perf_counter()
            self.solver.prepare(operator)
            with threads.limit(self.plan.threads):
                self.solver.warm_up(measurements.copy())  # a copy, in case the solver works in place
            self.setup_seconds = time.perf_counter() - start
        with threads.limit(self.plan.threads):
            given = measurements.copy()
            start = time.perf_counter()
            estimate = self.solver.solve(given)
            seconds = time.perf_counter() - start
        finished = protocol.finish(operator.crop(checked(estimate, operator)))
        psnr, ssim = protocol.score(original, finished)
        result = {"psnr": psnr, "ssim": ssim, "seconds": seconds, "status": "ok", "detail": ""}
        result |= {"setup_seconds": self.setup_seconds, "height": original.shape[0], "width": original.shape[1]}
        if self.group.facts:
            result["facts"] = self.group.facts
        if self.plan.experiment.trace:
            result["trace"] = list(self._trace(original, measurements, operator))
        return result, {"original": original, "reconstruction": finished}

    def _trace(self, original: Array, measurements: Array, operator: BlockOperator) -> Iterator[tuple[float, float]]:
        """Seconds and PSNR at each iterate. The clock stops while an iterate is scored."""
        with threads.limit(self.plan.threads):
            elapsed, start = 0.0, time.perf_counter()
            for estimate in self.solver.iterate(measurements):
                elapsed += time.perf_counter() - start
                yield (
                    elapsed,
                    metrics.psnr(original, self.plan.protocol.finish(operator.crop(checked(estimate, operator)))),
                )
                start = time.perf_counter()


def checked(estimate: Array, operator: BlockOperator) -> Array:
    """A solver's output, unless it is no finite image of the padded or the original shape."""
    estimate = np.asarray(estimate)
    if estimate.shape not in (operator.shape, operator.image_shape):
        raise ValueError(f"the solver returned shape {estimate.shape}, not {operator.shape}")
    if estimate.dtype.kind != "f":
        raise ValueError(f"the solver returned {estimate.dtype}, not floats in [0, 1]")
    if not np.isfinite(estimate).all():
        raise ValueError("the solver returned non-finite pixels")
    return estimate


def _has_images(row: Row, folder: Path | None) -> bool:
    return folder is not None and all(
        (folder / row.get(column, "")).is_file() for column in ("original", "reconstruction")
    )


def _save(image: Array, folder: Path) -> str:
    name = f"images/{digest(image)[:20]}.png"
    if not (folder / name).exists():
        write_atomically(folder / name, encode_png(image))
    return name
