"""An HTTP/1.1 keep-alive server on loopback that answers as told and remembers what it was asked."""

import json
import re
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPMessage, parse_headers
from urllib.parse import parse_qs, unquote

from .listener import Listener
from .replies import DROP, Reply


@dataclass
class Request:
    method: str
    target: str  # path and query, as sent
    headers: HTTPMessage  # names match in any letter case
    body: bytes
    arrived: float  # time.monotonic()
    path_params: dict = field(default_factory=dict)

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def query_lists(self):
        return parse_qs(self.target.partition("?")[2], keep_blank_values=True)

    @property
    def query(self):
        """Each parameter's text, or a list if it was repeated."""
        return {name: values if values[1:] else values[0] for name, values in self.query_lists.items()}

    @property
    def json(self):
        return json.loads(self.body)


class Server:
    def __init__(self, tls=None, latency=0.0):
        """`tls` is a server's SSL context; `latency` is the seconds that each answer takes."""
        self.latency = latency
        self.requests = []
        self.peak_concurrency = 0
        self._tls = tls
        self._routes = {}
        self._in_flight = 0
        self._handler_errors = []
        self._lock = threading.Lock()
        self._listener = Listener(self._serve)
        self.port = self._listener.port
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    @property
    def connections(self):
        return self._listener.accepted

    def route(self, path, answer):
        """Answer any method on `path`, in place of an earlier route, and return the full URL.

        `answer` is a Reply, a Reply's body, DROP, or a function from the Request to one of those.
        A `{name}` in the path matches one segment and fills `request.path_params`.
        """
        pattern = re.compile(re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>[^/]+)", re.escape(path)))
        self._routes = self._routes | {pattern: answer}
        return self.url + path

    def close(self):
        """Stop, and raise a handler's error: the client saw only a 500, which a test might accept."""
        self._listener.close()
        if self._handler_errors:
            raise self._handler_errors.pop(0)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _serve(self, connection):
        if self._tls:
            connection = self._tls.wrap_socket(connection, server_side=True)
        with connection, connection.makefile("rb") as stream:
            while (request := read_request(stream)) and self._respond(request, connection):
                pass

    def _respond(self, request, connection):
        """Return whether the connection stays open."""
        with ExitStack() as flight:
            flight.enter_context(self._counted(request))
            if self.latency:
                time.sleep(self.latency)
            answer = self._answer(request)
            if answer is DROP:
                return False
            reply = answer if isinstance(answer, Reply) else Reply(body=answer)
            for data, is_last in reply.writes(head_only=request.method == "HEAD"):
                if data is DROP:
                    return False
                if is_last:
                    # Counted out first, or the client's next request could seem to overlap this one.
                    flight.close()
                connection.sendall(data)
        return not reply.closes_connection and request.headers["Connection"] != "close"

    def _answer(self, request):
        for pattern, answer in reversed(self._routes.items()):
            if match := pattern.fullmatch(request.path):
                request.path_params = {name: unquote(text) for name, text in match.groupdict().items()}
                try:
                    return answer(request) if callable(answer) else answer
                except Exception as error:
                    self._handler_errors.append(error)
                    return Reply(500, body={"error": f"the test's handler raised {error!r}"})
        return Reply(404, body={"error": f"no route for {request.path}"})

    @contextmanager
    def _counted(self, request):
        with self._lock:
            self.requests.append(request)
            self._in_flight += 1
            self.peak_concurrency = max(self.peak_concurrency, self._in_flight)
        try:
            yield
        finally:
            with self._lock:
                self._in_flight -= 1


def read_request(stream):
    """The next request, or None if the client has left or does not speak HTTP."""
    words = stream.readline().decode("latin-1").split()
    arrived = time.monotonic()
    if len(words) != 3 or not words[2].startswith("HTTP/"):
        return None
    headers = parse_headers(stream)
    if headers["Transfer-Encoding"] == "chunked":
        body = b"".join(_read_chunks(stream))
    else:
        body = stream.read(int(headers.get("Content-Length", 0)))
    return Request(words[0], words[1], headers, body, arrived)


def _read_chunks(stream):
    while size := int(stream.readline() or b"0", 16):
        yield stream.read(size)
        stream.readline()
    stream.readline()
