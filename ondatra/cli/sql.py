"""`ondatrasql sql`."""

import sys

import click

from ondatra.cli.shared import Invocation, command, replayed_option, write_json
from ondatra.cli.tables import write_rows


@command
@click.argument("query")
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "csv", "json", "markdown"]),
    default="table",
    help="How to write the rows (table).",
)
@replayed_option
def sql(invocation: Invocation, query: str, form: str, replayed: bool) -> None:
    """Run one read-only SELECT on the project's database.

    With - as the QUERY, it is read from stdin. SHOW TABLES lists the tables of all schemas.

    \b
    Example:
      ondatrasql sql "FROM raw.weather_london LIMIT 5" --format csv
    """
    rows = invocation.project(replayed=replayed).sql(sys.stdin.read() if query == "-" else query)
    if invocation.json:
        for row in rows.as_dicts():
            write_json(row)
    else:
        write_rows(rows, form)
