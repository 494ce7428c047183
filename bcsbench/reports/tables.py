"""Mean scores, arranged for reading."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

SETTING = ["dataset", "protocol", "noise", "threads", "device", "machine"]
"""Results that differ in any of these never share a table or a chart."""
METHOD = ["solver", "matrix", "block"]


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    """Means over images and seeds, of the `solved` cases among all the `cases` of each setting, method and rate."""
    summary = results.groupby([*SETTING, *METHOD, "rate"], sort=False).agg(
        psnr=("psnr", "mean"),
        ssim=("ssim", "mean"),
        seconds=("seconds", "mean"),
        solved=("psnr", "count"),
        cases=("status", "size"),
        failed=("status", lambda status: int((status == "failed").sum())),
    )
    return summary.reset_index()


def by_setting(frame: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """The rows of each setting, under a title that tells it from the others."""
    several_machines = frame["machine"].nunique() > 1
    for (dataset, protocol, noise, threads, device, machine), part in frame.groupby(SETTING, sort=False):
        words = [dataset, f"{protocol} protocol", f"noise {noise:g}" if noise else ""]
        words += [f"{threads} thread{'s' * (threads > 1)}", "" if device == "cpu" else device]
        yield ", ".join(filter(None, [*words, machine if several_machines else ""])), part


def format_seconds(seconds: float) -> str:
    value, unit = (seconds * 1000, "ms") if seconds < 0.9995 else (seconds, "s")
    return f"{value:.3g} {unit}" if value < 999.5 else f"{value:.0f} {unit}"


@dataclass(frozen=True)
class Line:
    cells: list[str]
    best: bool = False


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    lines: list[Line]
    text_columns: int = 2
    note: str = ""


def score_tables(results: pd.DataFrame) -> list[Table]:
    """A table for each setting, with a line for each method and rate."""
    tables = []
    for title, part in by_setting(summarise(results)):
        lines, fullest = [], part["cases"].max()
        for _, at_rate in part.groupby("rate"):
            best = at_rate["psnr"][at_rate["solved"] == fullest].max()
            for row in at_rate.itertuples():
                labels = [row.solver, row.matrix, f"{row.rate:g}", str(row.block)]
                lines.append(Line([*labels, *_scores(row, fullest)], row.psnr == best and row.solved == fullest))
        partial = part["solved"].between(1, fullest - 1).any()
        note = "* A mean over fewer cases than others in the table, so not comparable with them." if partial else ""
        header = ["Solver", "Matrix", "Rate", "Block", "PSNR (dB)", "SSIM", "Time", "Cases"]
        tables.append(Table(title, header, lines, note=note))
    return tables


def _scores(row: Any, fullest: int) -> list[str]:
    if not row.solved:
        return ["failed" if row.failed else "skipped", "", "", f"0 of {row.cases}"]
    mark = "*" if row.solved < fullest else ""
    count = str(row.solved) if row.solved == row.cases else f"{row.solved} of {row.cases}"
    return [f"{row.psnr:.2f}{mark}", f"{row.ssim:.4f}{mark}", format_seconds(row.seconds), count]


def weights_table(facts: list[dict[str, Any]]) -> Table:
    """What went into each set of weights, so that a short run is not taken for the method's limit."""

    def effort(each: dict[str, Any], unit: str, style: str) -> str:
        amounts = (each.get(unit), each.get(f"inherited_{unit}"))
        return " + ".join(format(amount, style) for amount in amounts if amount)

    lines = [
        Line(
            [
                each["network"],
                each.get("data", ""),
                f"{each['rate']:g}",
                f"{each['parameters'] / 1e6:.2f} M",
                f"{each['multiply_accumulates'] / 1e9:.2f} G",
                str(each.get("seed", "")),
                effort(each, "steps", "d"),
                effort(each, "cpu_minutes", ".1f") + (f" and {each['gpu']}" if each.get("gpu") else ""),
            ]
        )
        for each in facts
    ]
    note = (
        "MACs: multiply-accumulates for 256×256. After a plus sign: the training of the weights that it started from."
    )
    return Table(
        "Weights", ["Network", "Data", "Rate", "Parameters", "MACs", "Seed", "Steps", "CPU minutes"], lines, 2, note
    )


def problems(results: pd.DataFrame) -> Table:
    """The cases without a score, by reason."""
    counts = results[results["status"] != "ok"].groupby(["solver", "status", "detail"], sort=False).size()
    lines = [Line([*labels, str(count)]) for labels, count in counts.items()]
    return Table("Cases without a score", ["Solver", "Status", "Reason", "Cases"], lines, 3)
