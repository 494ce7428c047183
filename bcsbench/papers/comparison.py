"""Measured figures beside published ones. The two never share a column."""

from typing import Any

import numpy as np
import pandas as pd

from bcsbench.papers.studies import Study
from bcsbench.reports.statistics import summarise
from bcsbench.reports.tables import Cell, Table, format_seconds, number
from bcsbench.specs import split_options

_LABELS = ["dataset", "protocol", "noise", "solver", "matrix"]
_FIGURES = {"psnr": ("PSNR", 2), "ssim": ("SSIM", 4), "parameters": ("Parameters (M)", 2), "macs": ("MACs (G)", 2)}
NO_WEIGHTS = "no weights"


def scores(study: Study, results: pd.DataFrame) -> pd.DataFrame:
    """A row for each cell, whether it has a score or not."""
    summary = summarise(results)
    reasons = results[results["status"] != "ok"].groupby([*_LABELS, "rate"])["detail"].first()
    rows = []
    for cell in summary.to_dict("records"):
        solver, options = split_options(cell["solver"])
        reason = reasons.get((*(cell[name] for name in _LABELS), cell["rate"]), "")
        remark = "trained here" if options else NO_WEIGHTS if NO_WEIGHTS in reason else reason
        row = {name: cell[name] for name in (*_LABELS, "rate", "images")} | {"solver": solver, "remark": remark}
        # A network's row names its own matrix, which a cell without weights, or with new ones, does not share.
        row["matrix"] = "" if options or (cell["matrix"] == solver and not cell["solved"]) else cell["matrix"]
        is_whole = cell["solved"] == cell["cases"]
        rows.append(row | {name: cell[name] if is_whole else np.nan for name in ("psnr", "ssim")})
        rows[-1] |= {"seconds": cell["seconds"], "timing": cell["timing"]} if study.shows == "times" else {}
    cells = pd.DataFrame(rows)
    cells["matrix"] = cells["matrix"].replace("", None).groupby([cells["dataset"], cells["solver"]]).ffill().fillna("")
    cells = cells.sort_values("psnr").drop_duplicates([*_LABELS, "rate"]).sort_index()
    sets = cells["dataset"].map(lambda name: split_options(name)[0])
    order = [pd.factorize(sets)[0], cells["noise"], cells.groupby(_LABELS, sort=False).ngroup(), cells["rate"]]
    return beside_published(study, cells.iloc[np.lexsort(order[::-1])])


def beside_published(study: Study, cells: pd.DataFrame) -> pd.DataFrame:
    published = study.published()
    figures = published.set_index(["dataset", "solver", "matrix", "noise", "rate"]).to_dict("index")

    def lookup(cell: dict[str, Any]) -> dict[str, Any]:
        dataset, setting = split_options(cell.get("dataset", ""))[0], (cell.get("noise", 0), cell["rate"])
        keys = [(dataset, cell["solver"], matrix, *setting) for matrix in (cell.get("matrix", ""), "")]
        return next((figures[key] for key in keys if key in figures), {})

    matches, cells = [*map(lookup, cells.to_dict("records"))], cells.reset_index(drop=True)
    for name in _FIGURES:
        if published[name].notna().any():
            place, theirs = cells.columns.get_loc(name) + 1, [match.get(name, np.nan) for match in matches]
            cells.insert(place, f"published_{name}", theirs)
            cells.insert(place + 1, f"{name}_difference", cells[name] - theirs)
    return cells


def as_table(study: Study, cells: pd.DataFrame) -> Table:
    """Labels that every line shares go into the title. A method's mean over its rates follows them."""
    labels = [name for name in (*_LABELS, "timing") if name in cells]
    shared = [name for name in labels if name != "solver" and cells[name].nunique() == 1]
    words = {"protocol": "{} protocol", "noise": "noise {:g}"}
    facts = [words.get(name, "{}").format(cells[name].iloc[0]) for name in shared if cells[name].iloc[0]]
    own = [name for name in labels if name not in shared]
    columns: dict[str, tuple[str, str]] = {"excess_kurtosis": ("Excess kurtosis", ".2f")}
    for name, (heading, digits) in _FIGURES.items():
        measured = f"Measured {heading}" if f"published_{name}" in cells else heading
        columns |= {name: (measured, f".{digits}f"), f"published_{name}": ("Published", f".{digits}f")}
        columns[f"{name}_difference"] = "Difference", f"+z.{digits}f"
    columns = {name: form for name, form in columns.items() if name in cells}
    timed, is_subset = "seconds" in cells, cells.get("dataset", pd.Series(dtype=str)).str.contains("[", regex=False)

    def line(row: Any, rate: Cell) -> list[Cell]:
        figures = [number(row[name], style) for name, (_, style) in columns.items()]
        if remark := row.get("remark"):
            figures[0] = Cell(f"{figures[0].text} ({remark})" if figures[0].text else remark)
        time = [Cell(format_seconds(row["seconds"]) if row["seconds"] > 0 else "")] if timed else []
        return [*(number(row[name]) if name == "noise" else Cell(row[name]) for name in own), rate, *figures, *time]

    lines = []
    for _, method in cells.groupby(own or labels, sort=False):
        lines += [line(row, number(row["rate"])) for row in method.to_dict("records")]
        if study.shows == "scores" and len(method) > 1 and method["psnr"].notna().all():
            means = method[list(columns)].mean(skipna=False).to_dict()
            lines.append(line(method.iloc[0][own].to_dict() | means, Cell("mean")))
    header = [*map(str.capitalize, own), "Rate", *(heading for heading, _ in columns.values()), *["Time"] * timed]
    caution = "A [first=N] set is a subset, and the published figure is for the whole set."
    note = " ".join([study.note, *[caution] * int(is_subset.any() and "published_psnr" in cells)])
    return Table(study.title + (f" ({', '.join(facts)})" if facts else ""), header, lines, len(own), note)
