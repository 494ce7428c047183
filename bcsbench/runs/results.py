"""Stored results as DataFrames and CSV files."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from bcsbench.files import write_atomically
from bcsbench.runs.store import Row, Store, open_store

COLUMNS = (
    *("dataset", "image", "matrix", "solver", "rate", "block", "measurements", "noise", "seed"),
    *("psnr", "ssim", "seconds", "status", "detail"),
    *("protocol", "setup_seconds", "height", "width", "threads", "device", "machine"),
    *("original", "reconstruction"),
)
NESTED = ("facts", "trace")
"""Columns of the DataFrame that hold a dict or a list, and stay out of the CSV file."""


def to_frame(rows: Iterable[Row]) -> pd.DataFrame:
    frame = pd.DataFrame(list(rows), columns=[*COLUMNS, *NESTED])
    return frame.astype({"height": "Int64", "width": "Int64"} | dict.fromkeys(("psnr", "ssim", "seconds"), float))


def load_results(folder: str | Path) -> pd.DataFrame:
    """A row for each case that a folder holds."""
    with open_store(Path(folder)) as store:
        return to_frame(store.rows())


def count_superseded(folder: Path) -> int:
    with open_store(folder) as store:
        return len(store.rows(superseded=True))


def export_results(store: Store, folder: Path) -> None:
    write_csv(to_frame(store.rows())[list(COLUMNS)], folder / "results.csv")
    if superseded := store.rows(superseded=True):
        write_csv(to_frame(superseded)[list(COLUMNS)], folder / "superseded.csv")
    else:
        (folder / "superseded.csv").unlink(missing_ok=True)


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = frame.replace(r"^(?=[=+\-@\t\r])", "'", regex=True)
    write_atomically(path, safe.to_csv(index=False, lineterminator="\n").encode(errors="backslashreplace"))
