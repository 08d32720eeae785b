"""Reading a response: its text, its JSON, its links, and the error that it amounts to."""

import codecs
import re
from typing import Any
from urllib.parse import urljoin

import msgspec

from ondatra.errors import CUT, OndatraError, UnavailableError, shorten
from ondatra.extract.messages import Response

_CHARSET = re.compile(r"charset\s*=\s*\"?([\w.:-]+)", re.IGNORECASE)
_XML_ENCODING = re.compile(rb"<\?xml[^>]{0,100}encoding\s*=\s*[\"']([\w.:-]+)")
# RFC 8288. httpx's own reading cuts a URL at `;` and misses `rel="next last"`.
_LINK = re.compile(r'<([^>]*)>((?:\s*;(?:[^;,"]|"(?:[^"\\]|\\.)*")*)*)')
_LINK_PARAMETER = re.compile(r';\s*([^\s=;]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^;\s]*))')
_AROUND_FAULT = 60
_CURES = {
    400: "check the parameters against the server's words",
    401: "check the credentials",
    403: "check that the credentials may read this",
    404: "check the address",
    429: "set `rate_limit` or a lower `concurrency` for this host in ondatra.yaml, or run again later",
}


def is_ok(response: Response) -> bool:
    return 200 <= response.status < 300


def is_transient(status: int) -> bool:
    return status in (408, 429) or status >= 500


def describe(response: Response) -> str:
    return f"{response.method} {response.url}"


def server_words(response: Response) -> str | None:
    words = " ".join(response.body[:4000].decode(errors="replace").split())
    return f"the server said: {shorten(words, 500)}" if words else None


def status_error(response: Response, if_normal: str = "") -> OndatraError:
    cure = "run again later" if response.status >= 500 else _CURES.get(response.status, "check the request")
    kind = UnavailableError if is_transient(response.status) else OndatraError
    hint = f"{cure}; if {response.status} is normal here, {if_normal}" if if_normal else cure
    return kind(f"{describe(response)} answered {response.status}", hint, detail=server_words(response))


def _charset(response: Response) -> str:
    if named := _CHARSET.search(response.headers.get("content-type", "")):
        return named[1]
    declared = _XML_ENCODING.match(response.body)
    return declared[1].decode() if declared else "utf-8"


def text(response: Response) -> str:
    try:
        return response.body.decode(_charset(response)).removeprefix("\ufeff")
    except (ValueError, LookupError) as error:
        hint = "ask the API for UTF-8, or have it name its charset in Content-Type"
        message = f"the reply to {describe(response)} is not {_charset(response)} text"
        raise OndatraError(message, hint, detail=shorten(str(error))) from None


def utf8(response: Response) -> bytes:
    if _charset(response).lower() in ("utf-8", "utf8"):
        return response.body.removeprefix(codecs.BOM_UTF8)
    return text(response).encode()


def json_error(response: Response, error: Exception) -> OndatraError:
    body = utf8(response)
    position = re.search(r"\(byte (\d+)\)", str(error))
    at = int(position[1]) if position else len(body)
    start, end = max(at - _AROUND_FAULT, 0), at + _AROUND_FAULT
    near = CUT * (start > 0) + " ".join(body[start:end].decode(errors="replace").split()) + CUT * (end < len(body))
    what = str(error).removeprefix("JSON is malformed: ") if position else f"{error} (byte {at})"
    hint = "check the address and `format`; if the server broke off, run again"
    message = f"the reply to {describe(response)} is not valid JSON: {what}"
    return OndatraError(message, hint, detail=f"near: {near}" if near else "the body is empty")


def parse_json(response: Response, type_: Any = Any) -> Any:
    try:
        return msgspec.json.decode(utf8(response), type=type_)
    except msgspec.DecodeError as error:
        raise json_error(response, error) from None


def links(response: Response) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = {}
    for target, rest in _LINK.findall(response.headers.get("link", "")):
        # Of a repeated parameter, the first counts.
        parameters = {name.lower(): quoted or bare for name, quoted, bare in reversed(_LINK_PARAMETER.findall(rest))}
        for relation in parameters.get("rel", "").strip("'").lower().split():
            found.setdefault(relation, {**parameters, "url": absolute(response, target.strip())})
    return found


def absolute(response: Response, target: str) -> str:
    try:
        return urljoin(response.url, target)
    except ValueError:
        raise OndatraError(f"{describe(response)} links to `{shorten(target)}`, which is not a web address") from None
