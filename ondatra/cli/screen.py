"""A run's events as lines. On a terminal, work that lasts also shows live progress."""

from __future__ import annotations

import sys
from collections import Counter
from contextlib import nullcontext
from textwrap import indent
from typing import TYPE_CHECKING, Self

import click

from ondatra.cli.progress import Progress
from ondatra.cli.shared import printable, say, write, write_json
from ondatra.errors import OndatraError, counted

if TYPE_CHECKING:
    from ondatra.engine.events import Event, Result

_TAGS = {"ok": ("OK", "green"), "failed": ("FAILED", "red"), "skipped": ("SKIP", "yellow"), "planned": ("PLAN", "cyan")}


class Screen:
    def __init__(self, *, json: bool, debug: bool) -> None:
        self._json = json
        self._debug = debug
        self._progress = Progress() if sys.stderr.isatty() else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._progress:
            self._progress.close()

    def show(self, event: Event) -> None:
        if self._progress:
            self._progress.update(event)
        if event.result or event.type in ("retry", "wait", "warning", "notice"):
            with self._progress.lifted() if self._progress else nullcontext():
                if event.result:
                    self._show_result(event.result)
                else:
                    say(": ".join(filter(None, [" ".join(filter(None, [event.model, event.slice])), event.text])))

    def summarise(self, results: list[Result]) -> None:
        counts = Counter(result.status for result in results)
        if not results:
            say("No model to run: add a file under models/, or change the selectors.")
        elif len(results) > 1:
            say(", ".join(f"{counts[status]} {status}" for status in _TAGS if counts[status]))  # type: ignore[index]

    def _show_result(self, result: Result) -> None:
        if self._json:
            write_json(result)
        else:
            for line in result.output:
                write(line)
            tag, colour = _TAGS[result.status]
            click.echo(f"{click.style(f'[{tag}]', fg=colour)} {printable(f'{result.model} ({_facts(result)})')}")
            for line in (*result.changes, *(f"warning: {warning}" for warning in result.warnings)):
                write(indent(line.replace("\n", "\n  "), "  "))
        if result.error:
            heading = f"{result.model} failed:\n" if self._json or sys.stdout.isatty() != sys.stderr.isatty() else ""
            say(heading + indent(str(OndatraError.from_dict(result.error)), "  "))
            if self._debug and "traceback" in result.error:
                say(result.error["traceback"])


def _facts(result: Result) -> str:
    if result.status == "skipped":
        return ": ".join(filter(None, [result.slice, result.reason]))
    rows = [counted(result.rows, "row")] if result.status == "ok" else []
    time = [] if result.status == "planned" else [spell_seconds(result.seconds)]
    return ", ".join([result.kind, result.run_type, *rows, *time])


def spell_seconds(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f}ms"
    return f"{seconds:.1f}s" if seconds < 60 else f"{seconds // 60:.0f}m{int(seconds % 60):02d}s"
