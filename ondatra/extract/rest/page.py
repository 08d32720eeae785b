"""One response of a `rest` source: its records, and the values that paths in the config name."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw

from ondatra.errors import OndatraError, suggest
from ondatra.extract.http import responses
from ondatra.extract.messages import Response
from ondatra.extract.sink import as_lines, zip_columns
from ondatra.settings.rest import Rest

MISSING: Any = object()

_LEVEL = msgspec.json.Decoder(dict[str, Raw] | list[Raw] | str | int | float | bool | None)
_LINES = msgspec.json.Decoder(Raw)
_ERROR_KEYS = {"error", "errors", "message", "reason", "code", "status", "detail", "ok", "success", "error_description"}


class Page:
    def __init__(self, response: Response, rest: Rest) -> None:
        self.response = response
        self._rest = rest
        # Each object or list on a path, decoded one level deep.
        self._levels: dict[tuple[str, ...], Any] = {(): None}
        self.is_single = False
        try:
            self.lines, self.count = self._read() if response.status != 204 else (b"", 0)
        except msgspec.DecodeError as error:
            raise responses.json_error(response, error) from None

    def get(self, path: str) -> Any:
        """The value at a dotted path or in `header:Name`; objects and lists hold undecoded values."""
        if path.lower().startswith("header:"):
            return self.response.headers.get(path[7:].strip().lower(), MISSING)
        steps, rest = self._walk(path)
        return MISSING if rest else self._levels[steps]

    def require(self, key: str, path: str) -> Any:
        value = self.get(path)
        if value is not MISSING:
            return value
        steps, rest = self._walk(path)
        level = self._levels[steps]
        keys = [".".join((*steps, name)) for name in level] if isinstance(level, dict) else []
        listed = f"; it has {', '.join(keys[:30])}" if keys else ""
        hint = suggest(".".join((*steps, rest[0])), keys, f"set `{key}` to the right path")
        raise self.error(f"has no `{path}`{listed}", hint)

    @staticmethod
    def decoded(value: Any) -> Any:
        return msgspec.json.decode(msgspec.json.encode(value)) if isinstance(value, dict | list) else value

    def scalars(self) -> Iterator[tuple[str, Any]]:
        """The paths and values of the plain fields in the two top levels."""
        top = self._levels[()]
        for name in top if isinstance(top, dict) else ():
            if bytes(memoryview(top[name])[:1]) != b"[":
                value = self.get(name)
                paths = [f"{name}.{inner}" for inner in value] if isinstance(value, dict) else [name]
                yield from ((path, it) for path in paths if not isinstance(it := self.get(path), dict | list))

    def error(self, what: str, hint: str) -> OndatraError:
        message = f"the reply to {responses.describe(self.response)} {what}"
        return OndatraError(message, hint, detail=responses.server_words(self.response))

    def _walk(self, path: str) -> tuple[tuple[str, ...], list[str]]:
        """The steps of a path that exist, and those left over."""
        steps: tuple[str, ...] = ()
        rest = path.split(".") if path else []
        while rest:
            level = self._levels[steps]
            if isinstance(level, dict):
                # The longest key first, since keys such as `@odata.nextLink` hold dots.
                taken = next((n for n in range(len(rest), 0, -1) if ".".join(rest[:n]) in level), 0)
                child = level[".".join(rest[:taken])] if taken else None
            else:
                is_index = isinstance(level, list) and rest[0].removeprefix("-").isdecimal() and len(rest[0]) < 12
                taken = int(is_index and -len(level) <= int(rest[0]) < len(level))
                child = level[int(rest[0])] if taken else None
            if child is None:
                break
            steps, rest = (*steps, ".".join(rest[:taken])), rest[taken:]
            if steps not in self._levels:
                self._levels[steps] = _LEVEL.decode(child)
        return steps, rest

    def _read(self) -> tuple[bytes, int]:
        if self._rest.format == "csv":
            return self._read_csv()
        if self._rest.format == "ndjson":
            records = _LINES.decode_lines(responses.utf8(self.response))
            return as_lines(records), len(records)
        self._levels[()] = _LEVEL.decode(responses.utf8(self.response))
        records = self.require("records", self._rest.records or "")
        self._refuse_reported_error(records)
        if records is None:
            return b"", 0
        if self._rest.layout == "columns" and isinstance(records, dict):
            return zip_columns(records)
        if self._rest.layout == "columns" or not isinstance(records, dict | list):
            wanted = "an object of lists" if self._rest.layout == "columns" else "a list of records"
            raise self.error(f"does not hold {wanted}", "set `records` to the path where they are")
        if isinstance(records, dict):
            self.is_single = bool(records)
            records = [Raw(msgspec.json.encode(records))] if records else []
        return as_lines(records), len(records)

    def _read_csv(self) -> tuple[bytes, int]:
        from ondatra.extract.delimited import read_rows

        text = responses.text(self.response)
        try:
            rows = list(read_rows(text, self._rest.delimiter))
        except OndatraError as error:
            error.message = f"the reply to {responses.describe(self.response)}: {error.message}"
            raise
        return msgspec.json.Encoder().encode_lines(rows), len(rows)

    def _refuse_reported_error(self, records: Any) -> None:
        """Some APIs answer 200 and say in the body that they failed; GraphQL, even beside partial data."""
        top = self._levels[()]
        if isinstance(top, dict) and any(self.get(key) for key in ("error", "errors") if key in top):
            is_graphql = "query" in self._rest.params or (
                isinstance(self._rest.json, dict) and "query" in self._rest.json
            )
            if is_graphql or not records or (records is top and top.keys() <= _ERROR_KEYS):
                raise self.error("reports an error", "see the server's words")
