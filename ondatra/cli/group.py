"""All commands, under one name."""

import click

from ondatra import __version__
from ondatra.cli.authoring import check, init, new, preview, schema, test
from ondatra.cli.completion import completion
from ondatra.cli.inspection import describe, history, lineage, ls, status
from ondatra.cli.run import run
from ondatra.cli.shared import project_options
from ondatra.cli.sql import sql
from ondatra.cli.ui import ui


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


_WRITING = (init, new, check, preview, test, schema)
_LOOKING = (sql, ls, describe, lineage, history, status, ui)
for command in (run, *_WRITING, *_LOOKING, completion):
    ondatrasql.add_command(command)
