"""The result store: an SQLite file in the run's folder, from which `results.csv` and the reports derive.

A case's labels (dataset, solver, rate, …) name its slot; its key is a hash of the content behind them. Nothing that
finished is ever dropped: when the content behind a slot changes, the earlier result stays, marked as superseded.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from itertools import product
from pathlib import Path
from typing import Any

from bcsbench.errors import InputError

FORMAT_VERSION = 1
FILE_NAME = "results.sqlite"
_WRITTEN = ("results.csv", "superseded.csv", "summary.csv", "report.html", "timing.png", "convergence.png")
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS runs (id INTEGER PRIMARY KEY, started TEXT, record TEXT);
CREATE TABLE IF NOT EXISTS cases (
    slot TEXT, key TEXT, run INTEGER, last_asked INTEGER, status TEXT, result TEXT, PRIMARY KEY (slot, key)
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""

Row = dict[str, Any]


class Store:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._run = 0

    def begin_run(self, record: dict[str, Any]) -> None:
        """Record the configuration, versions and hardware of the cases to come."""
        values = datetime.now(UTC).isoformat(timespec="seconds"), json.dumps(record, default=str)
        self._run = self._connection.execute("INSERT INTO runs VALUES (NULL, ?, ?)", values).lastrowid or 0

    def finished(self, labels: Row, key: str) -> Row | None:
        """The stored result of a case that succeeded, which then becomes its slot's current result."""
        place = json.dumps(labels), key
        query = "SELECT result FROM cases WHERE slot = ? AND key = ? AND status = 'ok'"
        if not (found := self._connection.execute(query, place).fetchone()):
            return None
        self._connection.execute(
            "UPDATE cases SET last_asked = max(last_asked, ?) WHERE slot = ? AND key = ?", (self._run, *place)
        )
        return labels | json.loads(found[0])  # type: ignore[no-any-return]

    def add(self, labels: Row, key: str, result: Row) -> None:
        self._connection.execute(
            """INSERT INTO cases VALUES (?1, ?2, ?3, ?3, ?4, ?5) ON CONFLICT DO UPDATE
               SET run = ?3, last_asked = max(last_asked, ?3), status = ?4, result = ?5
               WHERE ?4 = 'ok' OR status != 'ok'""",
            (json.dumps(labels), key, self._run, result["status"], json.dumps(result, default=str)),
        )

    def rows(self, *, superseded: bool = False) -> list[Row]:
        """The current results, or else the successful ones that they displaced.

        A method's current results on a dataset are those that its latest run asked for, so that no mean mixes two
        versions of the weights or of the folder. A skipped case displaces nothing.
        """
        stored = self._connection.execute("SELECT slot, result, last_asked FROM cases ORDER BY rowid").fetchall()
        cases = [(slot, json.loads(slot), json.loads(result), asked) for slot, result, asked in stored]
        solved = {slot for slot, _, result, _ in cases if result["status"] == "ok"}
        cases = [case for case in cases if case[2]["status"] != "skipped" or case[0] not in solved]
        latest: dict[tuple[Any, ...], int] = {}
        for _, labels, _, asked in cases:
            latest[_method(labels)] = max(asked, latest.get(_method(labels), 0))
        return [
            labels | result
            for _, labels, result, asked in cases
            if (
                asked < latest[_method(labels)] and result["status"] == "ok"
                if superseded
                else asked == latest[_method(labels)]
            )
        ]

    def runs(self) -> list[dict[str, Any]]:
        found = self._connection.execute("SELECT id, started, record FROM runs")
        return [{"run": run, "started": started, **json.loads(record)} for run, started, record in found]


def _method(labels: Row) -> tuple[Any, ...]:
    return tuple(value for name, value in labels.items() if name != "image")


def earlier_origins(folder: Path | None) -> dict[str, dict[str, str]]:
    """For `datasets` and `matrices`: the names that a folder's runs have used, and what each stood for."""
    origins: dict[str, dict[str, str]] = {"datasets": {}, "matrices": {}}
    if folder and (folder / FILE_NAME).exists():
        with open_store(folder, create=True) as store:
            for run, kind in product(store.runs(), origins):
                origins[kind] |= run["origins"][kind]
    return origins


@contextmanager
def open_store(folder: Path | None, *, create: bool = False) -> Iterator[Store]:
    """A folder's store, or one in memory for None."""
    path = folder and folder / FILE_NAME
    if folder and path and not path.exists():
        if not create:
            raise InputError(f"{folder} holds no results ({FILE_NAME}). Name a folder that `bcsbench run` wrote.")
        if taken := [name for name in _WRITTEN if (folder / name).exists()]:
            raise InputError(f"{folder} already holds a {taken[0]} from elsewhere. Choose another --out.")
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot make the folder {folder}: {error.strerror}. Choose another --out.") from None
    try:
        # Each statement commits on its own, so a finished case survives whatever happens to the next.
        with closing(sqlite3.connect(path or ":memory:", timeout=60, isolation_level=None)) as connection:
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT_VERSION:
                raise InputError(f"{path} comes from a newer release. Upgrade bcsbench.")
            if create:
                connection.executescript(_SCHEMA)
            yield Store(connection)
    except sqlite3.Error as error:
        raise InputError(f"Cannot use {path}: {error}. Check the disk, or choose another folder.") from None
