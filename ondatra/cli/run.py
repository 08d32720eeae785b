"""`ondatrasql run`."""

from typing import Any

import click

from ondatra.cli.completion import complete_model
from ondatra.cli.shared import Invocation, command, say


@command
@click.argument("selectors", nargs=-1, shell_complete=complete_model)
@click.option(
    "--exclude", multiple=True, metavar="SELECTOR", shell_complete=complete_model, help="Leave these models out."
)
@click.option("--date", metavar="DATE", help="Run this one time slice, even if it is done.")
@click.option("--start-date", metavar="DATE", help="Run the missing slices from this date...")
@click.option("--end-date", metavar="DATE", help="...up to and including this one.")
@click.option("--full-refresh", is_flag=True, help="Discard stored rows and cursors, and load anew.")
@click.option("--force", is_flag=True, help="Redo finished slices and unchanged SQL, and resume nothing.")
@click.option("--resume", is_flag=True, help="Go on with a failed fetch, even one over an hour old.")
@click.option("--fail-fast", is_flag=True, help="Stop everything at the first failure.")
@click.option("--dry-run", is_flag=True, help="List what would run.")
@click.option("--record", is_flag=True, help="Save the responses in tests/recordings.")
@click.option("--replay", is_flag=True, help="Use the saved responses, and .ondatra/replay.duckdb.")
@click.option("--workers", type=click.IntRange(1), help="Run at most this many models at once (32).")
def run(invocation: Invocation, selectors: tuple[str, ...], **options: Any) -> int:
    """Run models: all, or those selected.

    A selector is a name (raw.orders), a file's path, a pattern ('raw.*'), a tag (tag:daily), +NAME
    with all that it reads, or NAME+ with all that reads it.

    \b
    Example:
      ondatrasql run raw.weather_london+
    """
    from ondatra.cli.screen import Screen
    from ondatra.project import REPLAY_DATABASE

    project = invocation.project()
    if options["replay"] and not options["record"]:
        where = invocation.database or REPLAY_DATABASE
        say(f"Replaying tests/recordings into {where}; no request is sent. To run live, leave out --replay.")
    try:
        with Screen(json=invocation.json, debug=invocation.debug) as screen:
            results = project.run(*selectors, on_event=screen.show, **options)
    except BrokenPipeError:
        say("Stopped, since the output was closed. Each table is as it was, or fully updated.")
        return 1
    screen.summarise(results)
    return int(any(result.status == "failed" for result in results))
