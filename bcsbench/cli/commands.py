"""The commands and their options."""

import shlex
import sys
from datetime import datetime
from pathlib import Path
from secrets import token_hex
from typing import Annotated

from typer import Argument, Exit, Option, Typer

app = Typer(
    help="Benchmark block compressive sensing: any sensing matrix against any solver.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Datasets = Annotated[list[str] | None, Option("--dataset", "-d", help="A set's name, a folder or an image file.")]
Block = Annotated[int | None, Option(help="The block size.")]
Threads = Annotated[int | None, Option(min=1, help="Threads to compute on. Default: every core.")]
Device = Annotated[str | None, Option(help="Where networks run: cpu (the default), cuda, cuda:1, ...")]
Force = Annotated[bool, Option("--force", help="Replace the output if it exists.")]
Folder = Annotated[Path, Argument(metavar="DIR", help="A folder that `run` wrote.")]


@app.command()
def run(
    config: Annotated[Path | None, Argument(help="A TOML file of settings, which options override.")] = None,
    datasets: Datasets = None,
    matrices: Annotated[list[str] | None, Option("--matrix", "-m", help="A matrix's name or file.")] = None,
    solvers: Annotated[list[str] | None, Option("--solver", "-s", help="name or name[key=value,...].")] = None,
    rates: Annotated[list[float] | None, Option("--rate", "-r", help="A sampling rate in (0, 1].")] = None,
    noise: Annotated[list[float] | None, Option(help="The noise's standard deviation, for pixels in [0, 1].")] = None,
    seeds: Annotated[list[int] | None, Option("--seed", help="Seeds random matrices and noise.")] = None,
    block: Block = None,
    protocol: Annotated[str | None, Option(help="default, autobcs or ista-net.")] = None,
    threads: Threads = None,
    device: Device = None,
    save_images: Annotated[int | None, Option(help="Keep reconstructions of N images a dataset. Default: 4.")] = None,
    trace: Annotated[bool, Option("--trace", help="Also record PSNR against time, in a separate solve.")] = False,
    out: Annotated[Path | None, Option(help="The folder to add results to. Default: a new one under runs/.")] = None,
) -> None:
    """Run every matrix against every solver, and write results.csv and report.html.

    Repeat -d, -m, -s, -r, --noise and --seed for a grid. With no options, it compares six solvers on the demo set at
    rate 0.1 with a Gaussian matrix.
    """
    from bcsbench import api
    from bcsbench.cli import display
    from bcsbench.runs.experiment import load_experiment
    from bcsbench.runs.plan import Plan
    from bcsbench.runs.results import count_superseded

    grid = {"datasets": datasets, "matrices": matrices, "solvers": solvers, "rates": rates, "noise": noise}
    choices = {"block": block, "protocol": protocol, "threads": threads, "device": device, "save_images": save_images}
    folder = out or Path("runs") / f"{datetime.now():%Y%m%d-%H%M%S}-{token_hex(2)}"
    plan = Plan(load_experiment(config, **grid, seeds=seeds, **choices, trace=trace or None), folder)
    for reason, count in plan.refusals().items():
        display.say(f"Skipping {count} of {len(plan)} cases: {reason}.")
    try:
        command = shlex.join(["bcsbench", *sys.argv[1:]])
        results = api.run_plan(plan, command, lambda rows: display.with_progress(rows, plan))
    except KeyboardInterrupt:
        display.say(f"Stopped. Finished cases are kept; to go on, repeat the command with --out {folder}")
        raise Exit(130) from None
    display.show_results(results)
    if superseded := count_superseded(folder):
        display.say(
            f"{superseded} earlier results are out of date, since their inputs or code changed: see superseded.csv."
        )
    display.say(f"Wrote {folder / 'results.csv'} and {folder / 'report.html'}")
    raise Exit(int((results["status"] == "failed").any()))


@app.command("list")
def list_names() -> None:
    """Show the solvers, networks, matrices, datasets and protocols, with their parameters."""
    from bcsbench import catalogue
    from bcsbench.cli import display
    from bcsbench.reports.tables import weights_table

    display.show_catalogue(catalogue.list_available())
    display.show_table(weights_table(catalogue.weights_facts()))


@app.command()
def report(folder: Folder) -> None:
    """Write report.html, summary.csv and the charts again from stored results."""
    from bcsbench import api
    from bcsbench.cli import display
    from bcsbench.runs.results import load_results

    page = api.report(folder)
    display.show_results(load_results(folder))
    display.say(f"Wrote {page}")


@app.command()
def plot(
    kind: Annotated[str, Argument(help="timing, or convergence for a run with --trace.")],
    folder: Folder,
    out: Annotated[Path | None, Option(help="A .png, .svg or .pdf file. Default: DIR/KIND.png.")] = None,
) -> None:
    """Draw a chart from stored results."""
    from bcsbench import api

    api.plot(kind, folder, out := out or folder / f"{kind.lower()}.png")
    print(f"Wrote {out}")


@app.command()
def train(
    network: Annotated[str, Argument(help="A network's name, or a recipe file (.toml), which options override.")],
    out: Annotated[Path, Option(help="The weights file to write.")],
    rate: Annotated[float | None, Option("--rate", "-r", help="The sampling rate, in (0, 1].")] = None,
    datasets: Datasets = None,
    matrix: Annotated[str | None, Option("--matrix", "-m", help="Train for this fixed matrix.")] = None,
    block: Block = None,
    seed: Annotated[int | None, Option(help="Seeds the first weights, the crops and a random matrix.")] = None,
    minutes: Annotated[float | None, Option(help="The budget in minutes.")] = None,
    steps: Annotated[int | None, Option(help="The budget in steps, which makes a run repeatable.")] = None,
    start: Annotated[str | None, Option(help="A weights file to start from, at any rate.")] = None,
    threads: Threads = None,
    device: Device = None,
    force: Force = False,
) -> None:
    """Train a network within a budget. Repeating an interrupted command resumes it."""
    from bcsbench import threads as thread_control
    from bcsbench.cli import display
    from bcsbench.data.datasets import is_test_set
    from bcsbench.training.recipe import load_recipe
    from bcsbench.training.trainer import Trainer

    budget = {"minutes": minutes, "steps": steps, "start": start}
    recipe = load_recipe(network, rate=rate, datasets=datasets, matrix=matrix, block=block, seed=seed, **budget)
    with thread_control.limit(threads or thread_control.count()):
        trainer = Trainer(recipe, out, device or "cpu", overwrite=force)
        for dataset in filter(is_test_set, recipe.datasets):
            display.say(f"{dataset} is a test set: this network's scores on it will mean nothing.")
        if done := trainer.checkpoint.progress.steps:
            display.say(f"Resuming from step {done}.")
        try:
            with display.training_progress() as show:
                facts = trainer.run(show).training
        except KeyboardInterrupt:
            display.say(f"Stopped. Repeat the command to resume from {trainer.checkpoint.path}")
            raise Exit(130) from None
    if not facts["best_step"]:
        display.say("Training did not improve on its start, so the file holds the start. Give it a larger budget.")
    display.say(f"Wrote {out}: {facts['steps']} steps, {facts['validation_psnr']:.2f} dB on the held-out images.")


@app.command("export-lsm")
def export_lsm(
    source: Annotated[str, Argument(metavar="NETWORK|FILE", help="A network's name or a weights file.")],
    out: Annotated[Path, Option(help="A .npy, .npz or .mat file. A .mat file is in MATLAB's column order.")],
    rate: Annotated[float | None, Option("--rate", "-r", help="Default: the file's own, or 0.1.")] = None,
    force: Force = False,
) -> None:
    """Write a network's learned sensing matrix, for use with -m or in other software."""
    from bcsbench import api

    rows, columns = api.export_lsm(source, rate, out, overwrite=force).shape
    print(f"Wrote a {rows}×{columns} matrix to {out}")
