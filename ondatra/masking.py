"""Secrets, and their removal by value from any text that leaves a run."""

import base64
import html
import re
from collections.abc import Iterator
from urllib.parse import quote, quote_plus

import msgspec

from ondatra.errors import CUT

MASK = "***"
# Anything shorter turns up inside ordinary words and numbers.
DISTINCTIVE = 8
_SHORTEST_FRAGMENT = 3


class Secrets:
    def __init__(self) -> None:
        self._values: set[str] = set()
        self._forms: list[str] = []

    def __contains__(self, value: str) -> bool:
        known = tuple(self._values)
        return value in known or any(secret in value for secret in known if len(secret) >= DISTINCTIVE)

    def add(self, value: str) -> None:
        if value.strip() and value != MASK and value not in self._values:
            self._values.add(value)
            self._forms.extend(set(_spellings(value)))

    def mask(self, text: str) -> str:
        forms = tuple(self._forms)
        for form in sorted((form for form in forms if form in text), key=len, reverse=True):
            if len(form) >= DISTINCTIVE:
                text = text.replace(form, MASK)
            else:
                text = re.sub(rf"(?<![^\W_]){re.escape(form)}(?![^\W_])", MASK, text)
        if CUT in text:
            for form in forms:
                text = _mask_cut(text, form)
        return text


def basic_token(username: str, password: str) -> str:
    return base64.b64encode(f"{username}:{password}".encode()).decode()


def _mask_cut(text: str, form: str) -> str:
    for length in range(len(form) - 1, _SHORTEST_FRAGMENT - 1, -1):
        text = text.replace(form[:length] + CUT, MASK + CUT).replace(CUT + form[-length:], CUT + MASK)
    return text


def _spellings(value: str) -> Iterator[str]:
    raw = value.encode(errors="replace")
    quoted = quote(raw, safe="")
    in_json = msgspec.json.encode(raw.decode()).decode()[1:-1]
    yield from (value, value.strip(), quoted, quote(raw), quote_plus(raw), quote(quoted), html.escape(value))
    yield re.sub("%..", lambda escape: escape[0].lower(), quoted)
    yield from (in_json, in_json.replace("/", "\\/"), ascii(value)[1:-1])
    yield re.sub(r"[^\x00-\x7f]", lambda letter: f"\\u{ord(letter[0]):04x}", in_json)
    if len(raw) >= DISTINCTIVE:
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(raw).decode()
            # Inside longer base64, such as a Basic header, the value can start at three offsets.
            for skipped in range(3):
                whole_groups = raw[skipped:][: (len(raw) - skipped) // 3 * 3]
                yield encode(whole_groups).decode()
