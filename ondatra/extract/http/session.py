"""A task's calls: replayed, or sent with retries and then perhaps recorded."""

from functools import partial
from itertools import count

import httpx

from ondatra.errors import OndatraError, UnavailableError, suggest
from ondatra.extract.http import retries
from ondatra.extract.http.call import Call, below, parse_url, with_params
from ondatra.extract.http.responses import describe, is_transient, server_words
from ondatra.extract.http.route import Route
from ondatra.extract.messages import Channel, Exchange, Note, Response, Setup
from ondatra.settings.project import Connection

# A host that has never answered is more likely out of reach than briefly down: it gets short waits.
_answered_hosts: set[str] = set()
_UNREACHED_BACKOFF = 0.05


class Session:
    def __init__(self, setup: Setup, channel: Channel, *, reports_requests: bool = False) -> None:
        self.setup = setup
        self.channel = channel
        self._reports_requests = reports_requests
        self._cookies: dict[object, httpx.Cookies] = {}

    def connection(self, name: str) -> Connection:
        found = self.setup.connections.get(name)
        if found is None:
            hint = suggest(name, self.setup.connections, "define it under `connections` in ondatra.yaml")
            raise OndatraError(f"unknown connection `{name}`", hint)
        if isinstance(found, OndatraError):
            raise OndatraError(**found.as_dict())
        return found

    def send(self, call: Call) -> Response:
        connection = self.connection(call.connection) if call.connection else None
        home = parse_url(with_params(below(connection.base_url, call.url) if connection else call.url, call.params))
        url = parse_url(call.follow) if call.follow else home
        if self.setup.mode == "replay":
            response: Response = self.channel.ask(Exchange(call.method, str(url), call.content()[0]))
        else:
            # A jar for each connection, so that a plain request cannot borrow its session.
            jar = (call.connection, home.port)
            cookies = self._cookies[jar] if jar in self._cookies else self._cookies.setdefault(jar, httpx.Cookies())
            route = Route(call, home, connection, self.setup, self.channel, cookies)
            response = self._persist(route, url)
            if self.setup.mode == "record":
                self.channel.tell(Exchange(call.method, str(url), route.body, response))
        if self._reports_requests:
            self.channel.tell(Note("request", f"{call.method} {url} -> {response.status}"))
        return response

    def _persist(self, route: Route, url: httpx.URL) -> Response:
        call, may_repeat = route.call, route.may_repeat
        most = retries.DEFAULT_RETRIES if route.retry is None else route.retry
        for attempt in count():
            wait = retries.backoff(call.backoff, attempt)
            try:
                response = route.travel(url, partial(_pause, wait))
            except httpx.RequestError as error:
                failure = retries.broken(error, call.method, url, route.timeout)
                is_unsent = isinstance(error, retries.NOT_SENT) and not route.was_answered
                is_unreached = is_unsent and url.host not in _answered_hosts
                if not (may_repeat or is_unsent):
                    failure.hint = "the server may have acted, so it was not repeated; if that is safe, give `retry`"
                if attempt >= most or retries.is_final(error) or not (may_repeat or is_unsent):
                    raise failure from None
                if is_unreached and isinstance(error, httpx.ConnectTimeout):
                    raise failure from None
                reason = failure.message
                wait *= _UNREACHED_BACKOFF if is_unreached else 1
            else:
                _answered_hosts.add(url.host)
                was_turned_away = response.status in (408, 429) and not route.was_answered
                if attempt >= most or not is_transient(response.status) or call.expects(response.status):
                    return response
                if not (may_repeat or was_turned_away):
                    return response
                reason = f"{describe(response)} answered {response.status}"
                wait = _obeying_retry_after(response, wait)
            self.channel.tell(Note("retry", f"{reason}; retry {attempt + 1} of {most} in {wait:.1f}s"))
            self.channel.wait(wait)
        raise AssertionError("count() has no end")


def _pause(backoff: float, response: httpx.Response) -> float:
    asked = retries.retry_after(response.headers)
    return backoff if asked is None or asked > retries.LONGEST_RETRY_AFTER else asked


def _obeying_retry_after(response: Response, backoff: float) -> float:
    asked = retries.retry_after(response.headers)
    if asked is not None and asked > retries.LONGEST_RETRY_AFTER:
        message = (
            f"{describe(response)} answered {response.status} with Retry-After {asked:.0f}s; "
            f"a run waits at most {retries.LONGEST_RETRY_AFTER}s"
        )
        raise UnavailableError(message, "run again after that time", detail=server_words(response))
    return backoff if asked is None else asked
