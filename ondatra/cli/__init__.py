"""The `ondatrasql` command: options in, the API called, events and results out. No logic lives here.

Results go to stdout, progress and errors to stderr. Commands import what they need when they
run, so `--help` loads neither DuckDB nor httpx.
"""

import gc
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

import click

from ondatra import __version__
from ondatra.cli.authoring import check, init, new, preview, schema, test
from ondatra.cli.completion import completion
from ondatra.cli.inspection import describe, history, lineage, ls, status
from ondatra.cli.run import run
from ondatra.cli.shared import TerminatedError, project_options
from ondatra.cli.sql import sql


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, "--version", prog_name="ondatrasql", message="%(prog)s %(version)s")
@project_options
def ondatrasql() -> None:
    """Turn web APIs into DuckDB tables.

    \b
    Example:
      ondatrasql run
      ondatrasql sql "FROM raw.weather_london"
    """


for command in (run, sql, init, new, check, preview, test, ls, describe, lineage, history, status, schema, completion):
    ondatrasql.add_command(command)


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, _terminate)
    # Imports make many objects and no garbage.
    gc.set_threshold(100_000)
    code = 0
    try:
        ondatrasql.main(prog_name="ondatrasql")
    except SystemExit as ending:
        code = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    # Everything is closed by now, and the interpreter's own teardown is a tenth of a short run.
    os._exit(code)


def _terminate(number: int, frame: object) -> NoReturn:
    raise TerminatedError
