"""`${VAR}` in settings: from the process environment, then from .env."""

import io
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from ondatra.catalog.files import read_text
from ondatra.errors import ProjectError, suggest
from ondatra.masking import DISTINCTIVE, MASK, Secrets

_REFERENCE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}", re.ASCII)


class Variables:
    def __init__(self, root: Path) -> None:
        self.in_file = _read_dotenv(root) if (root / ".env").is_file() else {}
        self.values = self.in_file | dict(os.environ)
        self.secrets = Secrets()
        # A replay needs no credentials: its recordings hold the mask in their place.
        self.mask_unset = False

    def expand(self, value: Any, *, secret: bool = True) -> Any:
        return map_text(value, lambda text: _REFERENCE.sub(lambda found: self._fill(found, secret), text))

    def _fill(self, reference: re.Match[str], secret: bool) -> str:
        escaped, name, default = reference.groups()
        if escaped:
            return reference[0][1:]
        value = self.values.get(name)
        if not value and default is not None:
            return default
        if value is None:
            if self.mask_unset and secret:
                return MASK
            hint = suggest(name, self.in_file, f"add `{name}=...` to .env, or export it")
            raise ProjectError(f"variable {name} is not set", hint)
        if secret and len(value) >= DISTINCTIVE:
            self.secrets.add(value)
        return value


def map_text(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of nested settings with each text value changed."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [map_text(item, change) for item in value]
    if isinstance(value, dict):
        return {key: map_text(item, change) for key, item in value.items()}
    if isinstance(value, msgspec.Struct):
        return type(value)(**map_text(msgspec.structs.asdict(value), change))
    return value


def referenced(value: Any) -> Iterator[str]:
    """The names of the variables that a value uses."""
    for escaped, name, _ in _REFERENCE.findall(msgspec.json.encode(value).decode()):
        if not escaped:
            yield name


def _read_dotenv(root: Path) -> dict[str, str]:
    from dotenv.parser import parse_stream

    values = {}
    for entry in parse_stream(io.StringIO(read_text(root, ".env"))):
        if entry.error or (entry.key and entry.value is None):
            text = entry.original.string
            line = entry.original.line + text[: len(text) - len(text.lstrip())].count("\n")
            hint = "write NAME=value, and close any quote"
            raise ProjectError("this line is not a variable", hint, file=".env", line=line)
        if entry.key and entry.value is not None:
            values[entry.key] = entry.value
    return values
