"""`ondatrasql sql`."""

import click

from ondatra.cli.shared import Invocation, command, say, write_json


@command
@click.argument("query")
@click.option(
    "--format", "form", type=click.Choice(["table", "csv", "json", "markdown"], case_sensitive=False), default="table"
)
def sql(invocation: Invocation, query: str, form: str) -> None:
    """Run one read-only SELECT on the project's database.

    \b
    Example:
      ondatrasql sql "FROM raw.weather_london LIMIT 5" --format csv
    """
    from ondatra.cli.tables import write_rows

    rows = invocation.project().sql(query, on_wait=say)
    if invocation.json:
        for row in rows.as_dicts():
            write_json(row)
    else:
        write_rows(rows, form)
