"""One request on one socket: through the right proxy and certificates, within its time and size."""

import ssl
import tempfile
import threading
import time
import zlib
from collections import defaultdict
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.request import getproxies, proxy_bypass

import httpx

from ondatra.errors import LimitError, OndatraError
from ondatra.extract.http.call import origin
from ondatra.extract.http.compression import inflate
from ondatra.settings import units
from ondatra.settings.project import Limits

Certificates = tuple[str | None, str | None, str | None]

_CONNECT_SECONDS = 10
# Four times httpcore's own.
_READ_BYTES = 2**18
_loading_certificates = threading.Lock()


class _Line:
    """A transport with one socket, since httpcore's pool looks at every idle socket for each request."""

    def __init__(self, url: httpx.URL, certificates: Certificates) -> None:
        self.transport = _transport(url, certificates)
        self.deadline = 0.0

    def trace(self, event: str, details: dict[str, Any]) -> None:
        """httpx times each read alone, so a server that drips its reply would never time out."""
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            stream = details["return_value"]
            stream.read = partial(self._read, stream.read)

    def _read(self, read: Any, max_bytes: int, timeout: float | None = None) -> Any:
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise httpx.ReadTimeout("the reply was still coming")
        return read(_READ_BYTES, left)


_idle: dict[object, list[_Line]] = defaultdict(list)


def transmit(request: httpx.Request, certificates: Certificates, timeout: float, limits: Limits) -> httpx.Response:
    """The response, with its whole body read."""
    idle = _idle[origin(request.url), certificates]
    try:
        line = idle.pop()
    except IndexError:
        line = _Line(request.url, certificates)
    line.deadline = time.monotonic() + timeout
    request.extensions["timeout"] = {"connect": min(timeout, _CONNECT_SECONDS), "read": timeout, "write": timeout}
    request.extensions["trace"] = line.trace
    try:
        response = line.transport.handle_request(request)
        response.request = request
        response._content = _read_body(response, limits)
    except BaseException:
        line.transport.close()
        raise
    idle.append(line)
    return response


def _read_body(response: httpx.Response, limits: Limits) -> bytes:
    most = units.size(limits.response_size, "response_size")
    chunks, size = [], 0
    for chunk in response.iter_raw():
        chunks.append(chunk)
        size += len(chunk)
        if size > most:
            break
    body = b"".join(chunks)
    if 0 < size <= most and response.headers.get("content-encoding", "").lower() in ("gzip", "x-gzip", "deflate"):
        try:
            body = inflate(body, most)
        except zlib.error as error:
            raise httpx.DecodingError(str(error)) from None
    if len(body) > most:
        what = f"the reply from {response.request.url.host}"
        raise LimitError.passed(what, "response_size", limits.response_size, "ask for smaller pages")
    return body


def proxy_for(url: httpx.URL) -> str | None:
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _transport(url: httpx.URL, certificates: Certificates) -> httpx.HTTPTransport:
    try:
        with _loading_certificates:
            context = _tls_context(*certificates) if url.scheme == "https" else _unused_context()
    except OSError as error:
        hint = "check SSL_CERT_FILE, and that the connection's `cert`, `key` and `ca` are PEM files that match"
        raise OndatraError(f"cannot load the TLS certificates: {error}", hint) from None
    try:
        return httpx.HTTPTransport(verify=context, proxy=proxy_for(url))
    except (ValueError, ImportError, httpx.InvalidURL):
        raise OndatraError("cannot use the proxy", "set HTTPS_PROXY to an address like http://host:3128") from None


@cache
def _unused_context() -> ssl.SSLContext:
    """Plain HTTP needs no roots, and loading them takes longer than a request."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@cache
def _tls_context(cert: str | None, key: str | None, ca: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context(cadata=ca) if ca else httpx.create_ssl_context()
    if cert:
        # ssl reads a key only from a file.
        with tempfile.TemporaryDirectory() as folder:
            chain = Path(folder, "chain.pem")
            chain.write_text(f"{cert}\n{key or ''}", encoding="utf-8")
            context.load_cert_chain(chain, password="")
    return context
