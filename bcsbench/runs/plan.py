"""Turning an experiment into cases. Everything that can be refused is refused here, before any long work."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from pathlib import Path
from typing import Any

from bcsbench import threads
from bcsbench.arrays import Array, digest
from bcsbench.data.datasets import Picture, load_dataset
from bcsbench.errors import Declined, InputError
from bcsbench.machine import describe_machine
from bcsbench.operators import BlockOperator, SensingMatrix, measurement_count
from bcsbench.protocols import Protocol, get_protocol
from bcsbench.runs.contenders import Contender, contender
from bcsbench.runs.experiment import DEFAULT_RATE, Experiment
from bcsbench.runs.naming import distinct
from bcsbench.runs.store import earlier_origins
from bcsbench.sources import matrix_source

_KEPT_BYTES = 256 << 20
"""Images beyond this much memory are read again for each case."""


@dataclass(frozen=True, eq=False)
class Subject:
    """One test image."""

    dataset: str
    picture: Picture
    protocol: Protocol
    shape: tuple[int, int]
    digest: str
    shown: bool
    kept: Array | None

    def grey(self) -> Array:
        if self.kept is not None:
            return self.kept
        if digest(grey := self.protocol.grey(self.picture.read())) != self.digest:
            raise InputError(f"{self.picture.name} changed during the run.")
        return grey


@dataclass(frozen=True, eq=False)
class Pairing:
    """A solver with a matrix. Without a matrix, `refusal` says why there is none."""

    contender: Contender
    matrix_name: str
    rate: float
    seed: int
    matrix: SensingMatrix | None
    refusal: str = ""


@dataclass(frozen=True, eq=False)
class Group:
    """Cases that share one `prepare`: a pairing and a noise level, on images of one shape."""

    pairing: Pairing
    noise: float
    subjects: list[Subject]
    operator: BlockOperator | None
    refusal: str

    @cached_property
    def facts(self) -> dict[str, Any]:
        return self.pairing.contender.solver.describe(self.operator) if self.operator else {}

    def key(self, subject: Subject) -> str:
        """Everything behind a case's labels that decides its score."""
        matrix = self.operator.matrix.digest if self.operator else None
        content = [subject.digest, matrix, self.pairing.contender.fingerprint, self.facts]
        return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()


class Plan:
    def __init__(self, experiment: Experiment, folder: Path | None = None) -> None:
        self.folder, earlier = folder, earlier_origins(folder)
        self.experiment, self.protocol = experiment, get_protocol(experiment.protocol)
        self.block = experiment.block or self.protocol.block
        self.threads = experiment.threads or threads.count()
        self.contenders = _contenders(experiment)
        self.sources = distinct(experiment.matrices, matrix_source, earlier["matrices"])
        if experiment.device != "cpu":
            from bcsbench.networks.inference import get_device

            get_device(experiment.device)
        with threads.limit(1):  # so that the matrices' last bits do not depend on the machine's core count
            pairings = list(self._pairings())
        self.datasets = distinct(experiment.datasets, load_dataset, earlier["datasets"])
        self.subjects = list(self._subjects())
        shapes: dict[tuple[int, int], list[Subject]] = {}
        for subject in self.subjects:
            shapes.setdefault(subject.shape, []).append(subject)
        self.groups = [self._group(*parts) for parts in product(pairings, experiment.noise, shapes.values())]
        if all(group.refusal for group in self.groups):
            raise InputError(f"No case can run: {'; '.join(self.refusals())}.")

    def __len__(self) -> int:
        return sum(len(group.subjects) for group in self.groups)

    def refusals(self) -> Counter[str]:
        """How many cases will be skipped for each reason."""
        return Counter(group.refusal for group in self.groups if group.refusal for _ in group.subjects)

    def labels(self, group: Group, subject: Subject) -> dict[str, Any]:
        """The columns that name a case."""
        pairing, matrix = group.pairing, group.pairing.matrix
        return {
            "dataset": subject.dataset,
            "image": subject.picture.name,
            "matrix": pairing.matrix_name,
            "solver": pairing.contender.label,
            "rate": pairing.rate,
            "block": matrix.block if matrix else self.block,
            "measurements": matrix.rows if matrix else measurement_count(pairing.rate, self.block),
            "noise": group.noise,
            "seed": pairing.seed,
            "protocol": self.protocol.name,
            "threads": self.threads,
            "device": self.experiment.device,
            "machine": describe_machine(),
        }

    def _pairings(self) -> Iterator[Pairing]:
        experiment = self.experiment
        fixed = [source.fixed_rate for source in self.sources] + [each.solver.own_rate() for each in self.contenders]
        rates = experiment.rates or list(dict.fromkeys(filter(None, fixed))) or [DEFAULT_RATE]

        @cache
        def matrix_of(index: int, rate: float, seed: int) -> tuple[SensingMatrix | None, str]:
            try:
                return self.sources[index].matrix(rate, self.block, seed), ""
            except Declined as reason:
                return None, str(reason)

        for each in self.contenders:
            if own := self._own_pairings(each, rates):
                yield from (replace(pairing, seed=seed) for pairing in own for seed in experiment.seeds)
                continue
            for index, source in enumerate(self.sources):
                source_rates = rates
                if source.fixed_rate:
                    only = source.matrix(source.fixed_rate, self.block, 0)
                    fitting = [rate for rate in experiment.rates if measurement_count(rate, only.block) == only.rows]
                    source_rates = fitting[:1] or [source.fixed_rate]
                for rate, seed in product(source_rates, experiment.seeds):
                    yield Pairing(each, source.name, rate, seed, *matrix_of(index, rate, seed))

    def _own_pairings(self, each: Contender, rates: list[float]) -> list[Pairing]:
        """One for each rate for a solver that brings its matrix, and none for any other."""
        tied_rate, pairings = each.solver.own_rate(), []
        for rate in [tied_rate] if tied_rate and not self.experiment.rates else rates:
            try:
                if not (own := each.solver.own_matrix(rate)):
                    return []
                # The other solvers' rows of that name have each case's own draw, which this one does not follow.
                is_paired = own.seed is None or self.experiment.seeds == [own.seed]
                pairings.append(
                    Pairing(each, own.name if is_paired else f"{own.name} (seed {own.seed})", rate, 0, own.matrix)
                )
            except Declined as reason:
                pairings.append(Pairing(each, each.label, rate, 0, None, str(reason)))
        # A file that the user named and that cannot serve is a mistake, where a missing shipped rate is only a gap.
        blocks = {pairing.matrix.block for pairing in pairings if pairing.matrix}
        if tied_rate and not blocks:
            raise InputError(f"{pairings[0].refusal}. Ask for its rate, or leave -r out.")
        if tied_rate and self.experiment.block and blocks != {self.experiment.block}:
            raise InputError(f"{each.label} was trained for block {blocks.pop()}, not {self.block}. Leave --block out.")
        return pairings

    def _subjects(self) -> Iterator[Subject]:
        memory = 0
        for dataset in self.datasets:
            for index, picture in enumerate(dataset.pictures):
                grey = self.protocol.grey(picture.read())
                memory += grey.nbytes
                shown, kept = index < self.experiment.save_images, grey if memory <= _KEPT_BYTES else None
                yield Subject(dataset.name, picture, self.protocol, grey.shape, digest(grey), shown, kept)

    def _group(self, pairing: Pairing, noise: float, subjects: list[Subject]) -> Group:
        if pairing.matrix is None:
            return Group(pairing, noise, subjects, None, pairing.refusal)
        try:
            operator = self.protocol.operator(pairing.matrix, subjects[0].shape, noise)
            pairing.contender.solver.check(operator)
        except Declined as reason:
            return Group(pairing, noise, subjects, None, str(reason))
        return Group(pairing, noise, subjects, operator, "")


def _contenders(experiment: Experiment) -> list[Contender]:
    by_label: dict[str, Contender] = {}
    for each in map(contender, experiment.solvers):
        each.solver.device = experiment.device
        if type(by_label.setdefault(each.label, each).solver) is not type(each.solver):
            raise InputError(f"Two different solvers are called {each.label}. Rename one's class.")
    return list(by_label.values())
