"""`{name}` in the config of `rest`, filled from a `for_each` item or the context."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from ondatra.errors import OndatraError
from ondatra.settings.reading import as_typed

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_LEFT_OUT = object()


def fill_config(config: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    filled = {}
    for key, value in config.items():
        if key.lower() in ("url", "path") and isinstance(value, str):
            filled[key] = _fill_address(value, values, is_url=key.lower() == "url")
        else:
            filled[key] = _fill(value, values, _in_quotes if key.lower() == "json" else _as_is)
    return {key: value for key, value in filled.items() if value is not _LEFT_OUT}


def _fill(value: Any, values: dict[str, Any], escape: Callable[[str, str], str]) -> Any:
    if isinstance(value, dict):
        fields = {key: _fill(item, values, escape) for key, item in value.items()}
        return {key: item for key, item in fields.items() if item is not _LEFT_OUT}
    if isinstance(value, list):
        return [filled for item in value if (filled := _fill(item, values, escape)) is not _LEFT_OUT]
    if not isinstance(value, str):
        return value
    if (whole := _PLACEHOLDER.fullmatch(value)) and whole[1] in values:
        # Only the cursor may be unset: a request without its item's filter would fetch everything.
        return _LEFT_OUT if whole[1] == "last_value" and values[whole[1]] is None else _value(whole[1], values)
    return _fill_text(value, values, escape)


def _fill_text(text: str, values: dict[str, Any], escape: Callable[[str, str], str]) -> str:
    def one(found: re.Match[str]) -> str:
        if found[1] in values:
            return escape(as_typed(_value(found[1], values)), text[: found.start()])
        if escape is not _in_quotes:
            _refuse_misspelt(found[1], values)
        return found[0]

    return _PLACEHOLDER.sub(one, text)


def _fill_address(text: str, values: dict[str, Any], *, is_url: bool) -> str:
    def escape(value: str, before: str) -> str:
        if is_url and not before:
            return value
        if "?" not in before and value in ("", ".", ".."):
            raise OndatraError(f"`{value}` in `{text}` would ask for another address", "leave that item out")
        return quote(value, safe=":")

    return _fill_text(text, values, escape)


def _as_is(value: str, before: str) -> str:
    return value


def _in_quotes(value: str, before: str) -> str:
    """Inside a quoted string of a query in the body, as in GraphQL, a value must not end the string."""
    is_quoted = (before.count('"') - before.count('\\"')) % 2
    return as_typed([value])[2:-2] if is_quoted else value


def _value(name: str, values: dict[str, Any]) -> Any:
    if values[name] is not None:
        return values[name]
    if name == "last_value":
        raise OndatraError("`{last_value}` has no value yet", "set `incremental_initial` for the first run")
    if name.startswith("partition_"):
        raise OndatraError(f"`{{{name}}}` has a value only in a time-partitioned model", "set `every`")
    raise OndatraError(f"`{{{name}}}` is null in this item", "leave such items out of `for_each`")


def _refuse_misspelt(name: str, values: dict[str, Any]) -> None:
    from difflib import get_close_matches

    if nearest := get_close_matches(name, values, n=1, cutoff=0.75):
        raise OndatraError(f"nothing fills `{{{name}}}`", f"did you mean `{{{nearest[0]}}}`?")
