"""`report.html`: one file that needs no network."""

import base64
from collections.abc import Iterator
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from PIL import Image

from bcsbench.files import write_atomically
from bcsbench.protocols import PROTOCOLS
from bcsbench.reports import plots, tables
from bcsbench.runs.results import to_frame, write_csv
from bcsbench.runs.store import open_store

_MOST_PICTURES = 240
_LARGEST_SIDE = 512


def write_report(folder: Path) -> Path:
    """Write `report.html`, `summary.csv` and `timing.png` from a folder's stored results."""
    with open_store(folder) as store:
        results, runs = to_frame(store.rows()), store.runs()
    solved = results[results["status"] == "ok"]
    charts = {}
    for kind, cases in ("timing", solved), ("convergence", solved.dropna(subset="trace")):
        if not cases.empty:
            write_atomically(folder / f"{kind}.png", png := plots.render(plots.draw(kind, cases), "png"))
            charts[kind] = _embedded(png)
    write_csv(tables.summarise(results), folder / "summary.csv")
    networks = {facts["sha256"]: facts for facts in solved["facts"].dropna() if {"network", "sha256"} <= facts.keys()}
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    template = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True).get_template("page.html.jinja")
    page = template.render(
        scores=tables.score_tables(results),
        problems=tables.problems(results),
        weights=tables.weights_table(list(networks.values())),
        charts=charts,
        galleries=list(_galleries(solved, folder)),
        protocols=[PROTOCOLS[name] for name in results["protocol"].unique()],
        runs=runs,
    )
    write_atomically(folder / "report.html", page.encode(errors="backslashreplace"))
    return folder / "report.html"


def _galleries(solved: pd.DataFrame, folder: Path) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    """For each saved image, setting and rate: the original, then each method's reconstruction at the first seed."""
    room = _MOST_PICTURES
    for title, part in tables.by_setting(solved.dropna(subset="reconstruction")):
        for (rate, image), cases in part.groupby(["rate", "image"], sort=False):
            files = [(cases["original"].iloc[0], "original", "")] + [
                (case.reconstruction, f"{case.solver} · {case.matrix}", f"{case.psnr:.2f} dB, SSIM {case.ssim:.3f}")
                for case in cases.drop_duplicates(tables.METHOD).itertuples()
            ]
            pictures = [
                {"source": _embedded(png), "name": name, "score": score}
                for file, name, score in islice(files, _MOST_PICTURES)
                if (png := _reduced(folder / "images" / Path(file).name))
            ]
            if (room := room - len(pictures)) < 0:
                return
            if pictures:
                yield f"{image} ({title}, rate {rate:g})", pictures


def _reduced(path: Path) -> bytes | None:
    """A saved image at a size for the page, unless it has since been removed or damaged."""
    try:
        with Image.open(path) as image:
            image.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
            image.save(buffer := BytesIO(), "PNG", compress_level=3)
    except OSError:
        return None
    return buffer.getvalue()


def _embedded(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
