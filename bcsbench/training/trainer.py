"""Training any registered network within a budget, with validation and checkpoints."""

import json
import os
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from bcsbench import metrics, threads
from bcsbench.arrays import Array
from bcsbench.errors import InputError
from bcsbench.files import read_toml
from bcsbench.machine import describe_machine
from bcsbench.networks.inference import Inference, get_device, has_bfloat16, sizes
from bcsbench.networks.network import Network, build
from bcsbench.networks.sampling import FixedSampling, LinearDecoder, Sampling
from bcsbench.networks.solver import NetworkSolver, network_solver
from bcsbench.networks.weights import FIXED_MATRIX, Record, write_weights
from bcsbench.operators import measurement_count
from bcsbench.sources import FamilySource, matrix_source
from bcsbench.training.checkpoint import Checkpoint, Progress
from bcsbench.training.crops import TrainingImages
from bcsbench.training.recipe import Recipe
from bcsbench.training.soap import Soap
from bcsbench.training.tilt import plain_state, tilt_matrix

CHECKPOINT_SECONDS = 60.0
_VALIDATIONS = 5
_MOST_DROPPED = 50


def load_recipe(network: str | Path, **settings: Any) -> Recipe:
    """The recipe of a network's name or of a TOML file, with `settings` laid over it. None leaves a setting alone."""
    options: dict[str, Any] = {"network": str(network)}
    if (path := Path(network)).suffix.lower() == ".toml":
        options = read_toml(path)
        if "start" in options:
            options["start"] = os.path.normpath(path.resolve().parent / str(options["start"]))
    given = {key: value for key, value in settings.items() if value is not None}
    if given.keys() & {"minutes", "steps"}:
        options |= {"minutes": None, "steps": None}
    return Recipe.from_options(network_solver(str(options.get("network", ""))).recipe | options | given)


class Trainer:
    """Construction checks the recipe and loads the data; `run` does the long work."""

    def __init__(self, recipe: Recipe, out: Path, device: str = "cpu", *, overwrite: bool = False) -> None:
        self.recipe, self.out, self.device = recipe, out, get_device(device)
        self.dropped = 0
        solver = network_solver(recipe.network)
        sampling, self.record, self.stored_matrix = _sampling(solver, recipe)
        self.network = build(solver.network, sampling, recipe.seed, **recipe.architecture)
        self.record = replace(self.record, **sizes(self.network))  # type: ignore[arg-type]
        self.start = self._warm_start(solver, Path(recipe.start)) if recipe.start else None
        if recipe.tilt:
            tilt_matrix(self.network)
        self.network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        crop = max(1, round(recipe.crop / sampling.block)) * sampling.block
        self.images = TrainingImages(recipe.datasets, recipe.scales, crop, sampling.block)
        self.reduced_precision = self.network.reduced_precision and has_bfloat16(self.device)
        self.identity = json.loads(json.dumps({**recipe.options(), **self.images.facts}))
        path = out.with_name(f"{out.name}.checkpoint")
        self.checkpoint = Checkpoint(
            path, self.identity, self.network, _optimizer(self.network, recipe, self.reduced_precision)
        )
        if out.is_dir():
            raise InputError(f"{out} is a folder. Give --out a file's name, such as {out / 'model.safetensors'}.")
        if path.exists() and not overwrite:
            self.checkpoint.resume()
        elif out.exists() and not overwrite:
            raise InputError(f"{out} exists. Choose another --out, or add --force to replace it.")

    def run(self, report: Callable[[float, Progress], None] = lambda share, progress: None) -> Record:
        """Train until the budget is spent, and write the weights that validated best."""
        if not self.checkpoint.best:
            self._validate()
        self.checkpoint.save()
        try:
            self._loop(report)
        except KeyboardInterrupt:
            self.checkpoint.save()
            raise
        record = replace(self.record, training=self._history())
        write_weights(self.out, self.checkpoint.best | self.stored_matrix, record)
        self.checkpoint.path.unlink()
        return record

    def _loop(self, report: Callable[[float, Progress], None]) -> None:
        progress, saved = self.checkpoint.progress, time.monotonic()
        while (share := self.recipe.progress(progress.steps, progress.seconds)) < 1:
            wall, cpu = time.perf_counter(), time.process_time()
            self._step(progress.steps, share)
            progress.steps += 1
            progress.seconds += time.perf_counter() - wall
            progress.cpu_seconds += time.process_time() - cpu
            spent = min(1.0, self.recipe.progress(progress.steps, progress.seconds))
            if int(spent * _VALIDATIONS) > int(share * _VALIDATIONS):
                self._validate()
            if time.monotonic() - saved > CHECKPOINT_SECONDS:
                self.checkpoint.save()
                saved = time.monotonic()
            report(spent, progress)

    def _step(self, step: int, share: float) -> None:
        recipe, optimizer = self.recipe, self.checkpoint.optimizer
        for module in self.network.modules():
            module.training = not isinstance(module, nn.BatchNorm2d) or share < recipe.freeze_norms
        for group in optimizer.param_groups:
            group["lr"] = recipe.learning_rate * group["share"] * recipe.rate_factor(step, share)
        images = torch.from_numpy(self.images.batch(recipe.batch, recipe.seed, step)).to(self.device)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.reduced_precision), parametrize.cached():
            errors = self.network.objective(images)
        optimizer.zero_grad()
        (errors if recipe.loss == "mse" else (errors + 1e-4).log()).mean().backward()
        # A batch that overflows is dropped; stepping on it would spoil every weight.
        if nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True).isfinite():
            optimizer.step()
            self.dropped = 0
        elif (dropped := self.dropped + 1) < _MOST_DROPPED:
            self.dropped = dropped
        else:
            raise InputError(f"Training diverged near step {step}. Lower the recipe's learning_rate, and add --force.")

    def _validate(self) -> None:
        inference, progress = Inference(self.network, self.device), self.checkpoint.progress

        def score(image: Array) -> float:
            measurements = inference.network.sampling(torch.from_numpy(image)[None, None].to(self.device))
            return metrics.psnr(image, np.nan_to_num(inference(measurements[0])).clip(0, 1))

        progress.validation_psnr = float(np.mean([score(image) for image in self.images.validation]))
        if progress.validation_psnr > progress.best_psnr:
            progress.best_psnr, progress.best_step = progress.validation_psnr, progress.steps
            self.checkpoint.best = plain_state(self.network)

    def _warm_start(self, solver: type[NetworkSolver], path: Path) -> dict[str, Any]:
        """Copy the layers that carry over, and return the history that comes with them."""
        source = solver.load(path)
        mine, theirs = self.network.sampling, source.network.sampling
        same_matrix = type(mine) is type(theirs) and mine.weight.shape == theirs.weight.shape
        if same_matrix and isinstance(mine, FixedSampling):
            same_matrix = torch.allclose(mine.weight, theirs.weight, atol=1e-6)
        fresh = () if same_matrix else tuple(f"{name}." for name in _matrix_layers(self.network))
        shapes = {name: tensor.shape for name, tensor in self.network.state_dict().items()}
        state = source.network.state_dict()
        kept = {name: state[name] for name in state if state[name].shape == shapes.get(name)}
        self.network.load_state_dict({name: kept[name] for name in kept if not name.startswith(fresh)}, strict=False)
        return source.record.training

    def _history(self) -> dict[str, Any]:
        progress, earlier = self.checkpoint.progress, self.start or {}
        # A folder's place on the trainer's disk is no business of whoever receives the file.
        recipe: dict[str, Any] = self.recipe.options() | {
            "datasets": [Path(dataset).name for dataset in self.recipe.datasets],
            "matrix": self.recipe.matrix and self.record.fixed_matrix,
            "start": self.recipe.start and Path(self.recipe.start).name,
        }
        return {
            "recipe": recipe,
            "data": "+".join(recipe["datasets"]),
            **self.images.facts,
            "seed": self.recipe.seed,
            "steps": progress.steps,
            "minutes": round(progress.seconds / 60, 2),
            "cpu_minutes": round(progress.cpu_seconds / 60, 2),
            "inherited_steps": earlier.get("steps", 0) + earlier.get("inherited_steps", 0),
            "inherited_cpu_minutes": round(earlier.get("cpu_minutes", 0) + earlier.get("inherited_cpu_minutes", 0), 2),
            "best_step": progress.best_step,
            "validation_psnr": round(progress.best_psnr, 3),
            "device": torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else describe_machine(),
            "threads": threads.count(),
            "precision": "bfloat16" if self.reduced_precision else "float32",
        }


def _sampling(solver: type[NetworkSolver], recipe: Recipe) -> tuple[Sampling, Record, dict[str, Tensor]]:
    """The sampling layer, the record that describes it, and the matrix if the weights file must hold it."""
    matrix_name = recipe.matrix or ("gaussian" if solver.sampling is FixedSampling else None)
    source = matrix_source(matrix_name) if matrix_name else None
    rate, block = (source.fixed_rate if source else None) or recipe.rate, recipe.block or solver.block
    if not rate:
        raise InputError("Training needs a rate. Give -r, or a matrix file with -m.")
    stored = {}
    if source is None:
        sampling = solver.sampling.start(measurement_count(rate, block), block)
    else:
        matrix = source.matrix(rate, block, recipe.seed)
        sampling = FixedSampling(matrix.given)
        if not (isinstance(source, FamilySource) and source.family.permanent):
            stored[FIXED_MATRIX] = torch.from_numpy(matrix.given)
    name = source.name if source else None
    record = Record(recipe.network, rate, sampling.block, sampling.rows, name, recipe.seed)
    return sampling, replace(record, architecture=recipe.architecture), stored


def _matrix_layers(network: Network) -> dict[str, nn.Module]:
    return {name: module for name, module in network.named_modules() if isinstance(module, Sampling | LinearDecoder)}


def _optimizer(network: Network, recipe: Recipe, reduced_precision: bool) -> torch.optim.Optimizer:
    slow = [weight for layer in _matrix_layers(network).values() for weight in layer.parameters()]
    rest = [weight for weight in network.parameters() if not any(weight is other for other in slow)]
    groups: list[dict[str, Any]] = [{"params": rest, "share": 1.0}, {"params": slow, "share": recipe.matrix_learning}]
    if recipe.optimizer == "adam":
        return torch.optim.Adam(groups, recipe.learning_rate)
    return Soap(groups, recipe.learning_rate, reduced_precision=reduced_precision)
