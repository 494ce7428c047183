"""Charts of stored results."""

import textwrap
import warnings
from collections.abc import Callable
from io import BytesIO
from itertools import cycle, product
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from bcsbench.errors import InputError, unknown
from bcsbench.reports.tables import METHOD, by_setting, format_seconds

FORMATS = ("png", "svg", "pdf")
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")  # Okabe and Ito's
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#dddddd",
    "text.parse_math": False,  # a name with dollar signs is still a name
}
_MOST_PANELS = 24


def draw(kind: str, results: pd.DataFrame) -> Figure:
    """A chart with a panel for each setting and rate."""
    if kind.lower() not in KINDS:
        raise unknown("plot", kind, KINDS)
    solved = results[results["status"] == "ok"]
    if solved.empty:
        raise InputError("No case has a score, so there is nothing to plot.")
    with mpl.rc_context(_STYLE):
        return KINDS[kind.lower()](solved)


def render(figure: Figure, file_format: str) -> bytes:
    if file_format not in FORMATS:
        raise InputError(f"Cannot write a plot as '{file_format}'. End the name in .{', .'.join(FORMATS)}.")
    buffer = BytesIO()
    # A name in a script that the font lacks is drawn as boxes, which needs no warning for each letter.
    with mpl.rc_context(_STYLE), warnings.catch_warnings(action="ignore", category=UserWarning):
        figure.savefig(buffer, format=file_format, dpi=130)
    return buffer.getvalue()


def timing(solved: pd.DataFrame) -> Figure:
    figure, panels = _panels(solved, lambda part: 0.9 + 0.27 * part.groupby(METHOD).ngroups)
    for axes, part in panels:
        methods = sorted(_methods(part), key=lambda method: -method[1]["seconds"].mean())
        for position, (_, cases) in enumerate(methods):
            axes.barh(position, cases["seconds"].mean(), height=0.6, color=_COLOURS[5])
            axes.plot(cases["seconds"], [position] * len(cases), "|", color="#1b3a4b", markersize=5, alpha=0.6)
        axes.set_yticks(range(len(methods)), [label for label, _ in methods])
        scores = [f"{format_seconds(cases['seconds'].mean())}, {cases['psnr'].mean():.2f} dB" for _, cases in methods]
        beside = axes.secondary_yaxis("right")
        beside.set_yticks(range(len(methods)), scores)
        beside.spines["right"].set_visible(False)
        beside.tick_params(length=0)
        axes.set_xlim(solved["seconds"].min() / 3, max(solved["seconds"].max() * 1.5, solved["seconds"].min() * 10))
        axes.set_xlabel("Time per image, log scale (bar: mean; ticks: images)")
    return figure


def convergence(solved: pd.DataFrame) -> Figure:
    if (traced := solved.dropna(subset="trace")).empty:
        raise InputError("These results have no iterates. Run the same command again with --trace.")
    first_image = traced.groupby("dataset")["image"].transform("first")
    figure, panels = _panels(traced[traced["image"] == first_image], lambda part: 3.6)
    styles = dict(zip(traced["solver"].unique(), cycle(product(("-", "--", ":"), _COLOURS)), strict=False))
    for axes, part in panels:
        for label, cases in _methods(part):
            dashes, colour = styles[cases["solver"].iloc[0]]
            seconds, psnr = zip(*cases["trace"].iloc[0], strict=True)
            axes.plot(seconds, psnr, dashes, color=colour, marker="o", markevery=[-1], markersize=4, label=label)
        axes.set(xlabel="Time, log scale", ylabel=f"PSNR of {part['image'].iloc[0]} (dB)")
        axes.set_ylim(part["psnr"].min() - 5, max(max(psnr for _, psnr in trace) for trace in part["trace"]) + 0.5)
        axes.grid(axis="y")
        axes.legend(
            axes.lines,
            [str(line.get_label()) for line in axes.lines],
            loc="center left",
            bbox_to_anchor=(1, 0.5),
            frameon=False,
        )
    return figure


KINDS = {"timing": timing, "convergence": convergence}


def _panels(
    solved: pd.DataFrame, inches: Callable[[pd.DataFrame], float]
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    parts = [
        (f"{title}, rate {rate:g}", part) for title, rows in by_setting(solved) for rate, part in rows.groupby("rate")
    ]
    shown = parts[:_MOST_PANELS]
    heights = [inches(part) for _, part in shown]
    figure = Figure((8, sum(heights)), layout="constrained")
    if len(parts) > len(shown):
        figure.suptitle(f"The first {len(shown)} of {len(parts)} settings")
    grid = figure.subplots(len(shown), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (title, _) in zip(grid, shown, strict=True):
        axes.set_title(textwrap.fill(title, 70), loc="left")
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: format_seconds(seconds)))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.grid(axis="x")
    return figure, [(axes, part) for axes, (_, part) in zip(grid, shown, strict=True)]


def _methods(part: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    several_blocks = part["block"].nunique() > 1
    return [
        (_shortened(f"{solver} · {matrix}") + (f" · block {block}" if several_blocks else ""), cases)
        for (solver, matrix, block), cases in part.groupby(METHOD, sort=False)
    ]


def _shortened(label: str) -> str:
    return label if len(label) <= 48 else f"{label[:22]}…{label[-25:]}"
