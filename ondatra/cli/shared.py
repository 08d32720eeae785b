"""What every command has: the project's options, `--json`, and errors turned into exit codes."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ondatra.cli.stopping import was_stopped
from ondatra.errors import InternalError, OndatraError, ProjectError, ProjectErrors

if TYPE_CHECKING:
    from ondatra.project import Project

Function = TypeVar("Function", bound=Callable[..., Any])

_TAGS = {
    "ok": ("OK", "green"),
    "failed": ("FAILED", "red"),
    "skipped": ("SKIP", "yellow"),
    "planned": ("PLAN", "cyan"),
    "updated": ("UPDATED", "cyan"),
}


class Invocation:
    """The options that may stand before or after the command's name."""

    def __init__(self) -> None:
        self.project_folder: Path | None = None
        self.database: Path | None = None
        self.lock_timeout = 30.0
        self.json = False
        self.debug = False

    def project(self, *, replayed: bool = False) -> Project:
        from ondatra.catalog.files import find_root
        from ondatra.project import REPLAY_DATABASE, Project

        root = find_root(self.project_folder or Path())
        database = self.database or (root / REPLAY_DATABASE if replayed else None)
        return Project(root, database=database, lock_timeout=self.lock_timeout, on_wait=say)


replayed_option = click.option("--replay", "replayed", is_flag=True, help="Read the database of `run --replay`.")


def _remember(context: click.Context, option: click.Parameter, value: object) -> None:
    if value is not None and value is not False:
        setattr(context.ensure_object(Invocation), option.name or "", value)


def project_options(function: Function) -> Function:
    option = functools.partial(click.option, expose_value=False, callback=_remember)
    folder, file = (
        click.Path(exists=True, file_okay=False, path_type=Path),
        click.Path(dir_okay=False, path_type=Path),
    )
    for add in (
        option("--debug", is_flag=True, help="Show Python tracebacks."),
        option("--json", is_flag=True, help="Write only JSON lines to stdout."),
        option(
            "--lock-timeout",
            type=click.FloatRange(0),
            metavar="SECONDS",
            help="Wait this long for a held database (30).",
        ),
        option("--database", type=file, help="Use this DuckDB file."),
        option("--project", "project_folder", type=folder, help="The project (the nearest folder with models/)."),
    ):
        function = add(function)
    return function


def command(function: Callable[..., int | None]) -> click.Command:
    """A command whose function takes the `Invocation` first, and may return an exit code."""

    @functools.wraps(function)
    def guarded(**arguments: Any) -> None:
        invocation = click.get_current_context().ensure_object(Invocation)
        try:
            code = function(invocation, **arguments)
        except (click.ClickException, BrokenPipeError):
            raise
        except Exception as error:
            # DuckDB, or a library that is loading, turns Ctrl-C into an error of its own.
            code = 1 if was_stopped() else _report(error, invocation)
        sys.exit(code or 0)

    made = click.command()(guarded)
    return project_options(made)


def _report(error: Exception, invocation: Invocation) -> int:
    failure = error if isinstance(error, OndatraError) else InternalError.of(error)
    for problem in failure.problems if isinstance(failure, ProjectErrors) else [failure]:
        say(f"error: {problem}")
        if invocation.json:
            write_json({"error": problem.as_dict()})
    if invocation.debug and isinstance(failure, InternalError):
        say(failure.traceback)
    return 2 if isinstance(failure, ProjectError) else 1


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def write(text: str) -> None:
    print(printable(text), flush=True)


def write_tagged(status: str, text: str) -> None:
    tag, colour = _TAGS[status]
    click.echo(f"{click.style(f'[{tag}]', fg=colour)} {printable(text)}")


def write_json(value: object, indent: int = -1) -> None:
    import msgspec

    print(msgspec.json.format(msgspec.json.encode(value), indent=indent).decode(), flush=True)


def spell_seconds(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f}ms"
    return f"{seconds:.1f}s" if seconds < 60 else f"{seconds // 60:.0f}m{int(seconds % 60):02d}s"


_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(9), *range(11, 32), *range(127, 160))}


def printable(text: str) -> str:
    """A server's words must not steer the terminal."""
    return text.translate(_CONTROLS)
