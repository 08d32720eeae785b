"""One request on one socket: through the right proxy and certificates, within its time and size."""

import ssl
import tempfile
import threading
import time
from collections import defaultdict
from functools import cache
from pathlib import Path
from urllib.request import getproxies, proxy_bypass

import httpx

from ondatra.errors import LimitError, OndatraError
from ondatra.extract.http.call import origin
from ondatra.settings import units
from ondatra.settings.project import Limits

Certificates = tuple[str | None, str | None, str | None]

_CONNECT_SECONDS = 10
# One socket to a transport, since httpcore's pool looks at every idle socket for each request.
_idle: dict[object, list[httpx.HTTPTransport]] = defaultdict(list)
_loading_certificates = threading.Lock()


def transmit(request: httpx.Request, certificates: Certificates, timeout: float, limits: Limits) -> httpx.Response:
    """The response, with its whole body read."""
    deadline = time.monotonic() + timeout
    request.extensions["timeout"] = {"connect": min(timeout, _CONNECT_SECONDS), "read": timeout, "write": timeout}
    idle = _idle[origin(request.url), certificates]
    try:
        transport = idle.pop()
    except IndexError:
        transport = _connect(request.url, certificates)
    try:
        response = transport.handle_request(request)
        response.request = request
        response._content = _read_body(response, deadline, limits)
    except BaseException:
        transport.close()
        raise
    idle.append(transport)
    return response


def _read_body(response: httpx.Response, deadline: float, limits: Limits) -> bytes:
    most = units.size(limits.response_size, "response_size")
    chunks, size = [], 0
    for chunk in response.iter_bytes():
        chunks.append(chunk)
        size += len(chunk)
        if size > most:
            what = f"the reply from {response.request.url.host}"
            raise LimitError.passed(what, "response_size", limits.response_size, "ask for smaller pages")
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout("the body was still coming")
    return b"".join(chunks)


def proxy_for(url: httpx.URL) -> str | None:
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _connect(url: httpx.URL, certificates: Certificates) -> httpx.HTTPTransport:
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
