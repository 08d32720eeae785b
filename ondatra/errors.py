"""Errors as data: what happened, where, in whose words, and what to do."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Self


class OndatraError(Exception):
    """Anything that a user can cure. Every other exception is a fault of ours."""

    def __init__(
        self,
        message: str,
        hint: str | None = None,
        *,
        file: str | None = None,
        line: int | None = None,
        detail: str | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.file = file
        self.line = line
        self.detail = detail

    def at(self, file: str, line: int | None = None) -> Self:
        """Give the error a place, unless it already has a closer one."""
        if self.file is None:
            self.file, self.line = file, line
        return self

    def as_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("message", "hint", "file", "line", "detail")}

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        lines = [f"{place}: {self.message}" if place else self.message]
        lines += [f"  {line}" for line in (self.detail or "").splitlines()]
        if self.hint:
            lines.append(f"  fix: {self.hint}")
        return "\n".join(lines)


class ProjectError(OndatraError):
    """The project's files or the command are wrong, so nothing ran."""


class ProjectErrors(ProjectError):
    """Several problems, reported at once."""

    def __init__(self, problems: list[OndatraError]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


class LimitError(OndatraError):
    """Input passed one of the limits in ondatra.yaml."""

    @classmethod
    def passed(cls, what: str, limit: str, value: object, cure: str = "") -> Self:
        raising = f"raise `limits: {{{limit}: ...}}` in ondatra.yaml"
        return cls(f"{what} passed the limit `{limit}` ({value})", f"{cure}, or {raising}" if cure else raising)


def suggest(name: str, known: Iterable[str], otherwise: str | None = None) -> str:
    """A hint that names the nearest known name, or failing that, lists them."""
    from difflib import get_close_matches

    by_folded = {candidate.casefold(): candidate for candidate in known}
    if nearest := get_close_matches(name.casefold(), by_folded, n=1):
        return f"did you mean `{by_folded[nearest[0]]}`?"
    names = list(by_folded.values())
    listed = ", ".join(names[:25]) + (", ..." if len(names) > 25 else "")
    return otherwise or (f"choose from: {listed}" if names else "there are none to choose from")


def excerpt(text: str, line: int) -> str | None:
    lines = text.split("\n")
    return f"{line} | {lines[line - 1].rstrip()[:200]}" if 0 < line <= len(lines) else None
