"""`ondatrasql sql`."""

import click

from ondatra.cli.shared import Invocation, command, write_json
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
def sql(invocation: Invocation, query: str, form: str) -> None:
    """Run one read-only SELECT on the project's database.

    \b
    Example:
      ondatrasql sql "FROM raw.weather_london LIMIT 5" --format csv
    """
    rows = invocation.project().sql(query)
    if invocation.json:
        for row in rows.as_dicts():
            write_json(row)
    else:
        write_rows(rows, form)
