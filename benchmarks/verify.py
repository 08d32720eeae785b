"""Check that a run loaded the rows that the API served."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import duckdb
import msgspec
from peers.jobs import NO_DOWNLOADS
from processes import RunFailed
from workload import Count, Entry, Values


class Fingerprint(NamedTuple):
    rows: int
    checksum: int | None = None


def fingerprint(database: duckdb.DuckDBPyConnection, select: str, expected: Count | Values) -> Fingerprint:
    checksum = "NULL"
    if isinstance(expected, Values):
        values = ", ".join(f'"{name}"::{column_type}' for name, column_type in expected.columns.items())
        checksum = f"sum(hash(to_json(row({values}))))"
    return Fingerprint(*database.execute(f"SELECT count(*), {checksum} FROM ({select})").fetchall()[0])


def wanted(expected: Count | Values) -> Fingerprint:
    """Taken from the source, so that it holds even when only one contender runs."""
    if isinstance(expected, Count):
        return Fingerprint(expected.rows)
    with tempfile.TemporaryDirectory() as directory, duckdb.connect(config=NO_DOWNLOADS) as database:
        path = Path(directory, "rows.ndjson")
        path.write_bytes(msgspec.json.Encoder().encode_lines(expected.rows()))
        return fingerprint(database, f"FROM read_json('{path}', columns={dict(expected.columns)})", expected)


def check(entry: Entry, directory: Path, expected: Count | Values, want: Fingerprint) -> None:
    config = NO_DOWNLOADS | {"file_search_path": str(directory)}
    try:
        with duckdb.connect(directory / entry.setup.database, read_only=True, config=config) as database:
            got = fingerprint(database, entry.loaded or expected.select, expected)
    except duckdb.Error as error:
        raise RunFailed(f"its result cannot be read: {error}") from error
    if got.rows != want.rows:
        raise RunFailed(f"loaded {got.rows:,} rows, not {want.rows:,}")
    if got.checksum != want.checksum:
        raise RunFailed(f"loaded {got.rows:,} rows, but not the values that were served")
