"""The `ondatrasql` command: options in, the API called, events and results out. No logic lives here.

Results go to stdout, progress and errors to stderr. Commands import what they need when they
run, so `--help` loads neither DuckDB nor httpx.
"""

import gc
import sys
from contextlib import suppress
from typing import NoReturn

from ondatra.cli.stopping import leave, watch_signals


def main() -> NoReturn:
    code = 0
    try:
        watch_signals()
        for stream in (sys.stdout, sys.stderr):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
        # Imports make many objects and no garbage.
        gc.set_threshold(100_000)
        from ondatra.cli.group import ondatrasql

        ondatrasql.main(prog_name="ondatrasql")
    except SystemExit as ending:
        code = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    leave(code)
