"""Measured figures beside published ones. The two never share a column."""

from typing import Any

import numpy as np
import pandas as pd

from bcsbench.core.specs import split_options
from bcsbench.networks.solver import NO_WEIGHTS
from bcsbench.papers.studies import FILTERED, Study
from bcsbench.reports.statistics import SHORT, summarise

LABELS = ["dataset", "protocol", "noise", "solver", "matrix"]
FIGURES = {"psnr": ("PSNR", 2), "ssim": ("SSIM", 4), "parameters": ("Parameters (M)", 2), "macs": ("MACs (G)", 2)}


def scores(study: Study, results: pd.DataFrame) -> pd.DataFrame:
    """A row for each cell, whether it has a score or not."""
    cells = summarise(results)
    cells.loc[cells["solved"] < cells["cases"], ["psnr", "ssim"]] = np.nan
    # Weights that were trained here come as `name[weights=…]`, and take the place of the cell that lacked them.
    names = cells["solver"].map(lambda spec: split_options(spec)[0])
    is_new = names != cells["solver"]
    usual = cells["matrix"].mask(is_new).groupby([cells["dataset"], names]).transform("first")
    remarks = cells["detail"].mask(cells["detail"].str.contains(NO_WEIGHTS), NO_WEIGHTS)
    remarks = remarks.mask(is_new & (remarks == ""), "trained here")
    cells["weights"] = cells["weights"].mask(is_new & (cells["solved"] > 0), SHORT)
    cells = cells.assign(solver=names, matrix=cells["matrix"].mask(is_new, usual), remark=remarks)
    cells = cells.drop_duplicates([*LABELS, "rate"], keep="last")
    times = ["seconds", "timing"] if study.shows == "times" else []
    columns = [*LABELS, "rate", "images", "remark", "psnr", "ssim", *times, "true_rate", "weights", "seen"]
    return beside_published(study, _in_reading_order(cells)[columns])


def _in_reading_order(cells: pd.DataFrame) -> pd.DataFrame:
    sets, _ = pd.factorize(cells["dataset"].map(lambda name: split_options(name)[0]))
    return cells.iloc[np.lexsort([cells["rate"], cells.groupby(LABELS, sort=False).ngroup(), cells["noise"], sets])]


def beside_published(study: Study, cells: pd.DataFrame) -> pd.DataFrame:
    published = study.published()
    figures = published.set_index(["dataset", "solver", "matrix", "noise", "rate"]).to_dict("index")

    def lookup(cell: dict[str, Any]) -> dict[str, Any]:
        dataset, setting = split_options(cell.get("dataset", ""))[0], (cell.get("noise", 0), cell["rate"])
        solver = cell["solver"].removesuffix(FILTERED)
        keys = [(dataset, solver, matrix, *setting) for matrix in (cell.get("matrix", ""), "")]
        return next((figures[key] for key in keys if key in figures), {})

    matches, cells = [*map(lookup, cells.to_dict("records"))], cells.reset_index(drop=True)
    for name in FIGURES:
        if published[name].notna().any():
            place, theirs = cells.columns.get_loc(name) + 1, [match.get(name, np.nan) for match in matches]
            cells.insert(place, f"published_{name}", theirs)
            cells.insert(place + 1, f"{name}_difference", cells[name] - theirs)
    return cells
