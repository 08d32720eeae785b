"""One attempt at a call: each redirect followed, with credentials only for their own origin."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from urllib.parse import unquote_plus

import httpx

from ondatra import __version__
from ondatra.errors import OndatraError
from ondatra.extract.http import wire
from ondatra.extract.http.call import Call, origin, parse_url, with_params
from ondatra.extract.http.responses import absolute
from ondatra.extract.messages import AccessToken, Channel, Permit, Release, Response, Secret, Setup, WhichAreSecret
from ondatra.masking import DISTINCTIVE, basic_token
from ondatra.settings.project import Auth, Connection
from ondatra.settings.reading import as_typed

DEFAULT_TIMEOUT = 30
_MOST_REDIRECTS = 20
_REDIRECTS = (301, 302, 303, 307, 308)
_DEFAULT_HEADERS = {"accept": "*/*", "accept-encoding": "gzip, deflate", "user-agent": f"ondatrasql/{__version__}"}
# Any other header may be a credential.
_HARMLESS_HEADERS = ("accept", "accept-language", "content-type", "user-agent")


class Route:
    def __init__(
        self,
        call: Call,
        home: httpx.URL,
        connection: Connection | None,
        setup: Setup,
        channel: Channel,
        cookies: httpx.Cookies,
    ) -> None:
        self.call = call
        self.home = home
        self.connection = connection
        self.setup = setup
        self.channel = channel
        self.cookies = cookies
        self.timeout = call.timeout or (connection and connection.timeout) or DEFAULT_TIMEOUT
        self.retry = connection.retry if connection and call.retry is None else call.retry
        self.may_repeat = self.retry is not None or call.method not in ("POST", "PATCH")
        self.body, content_type = call.content()
        given = {**content_type, **(connection.headers if connection else {}), **(call.headers or {})}
        self.headers = {name.lower(): _header_value(name, value) for name, value in given.items() if value is not None}
        self.auth = self._own_auth() or (connection and connection.auth)
        # Whether the server has answered any part of this call, and so may have acted on it.
        self.was_answered = False

    def travel(self, url: httpx.URL, pause: Callable[[httpx.Response], float]) -> Response:
        """`pause` tells how long a 429 holds everyone back from the host."""
        method, body = self.call.method, self.body
        for _ in range(_MOST_REDIRECTS):
            reply = self._visit(method, url, body, pause)
            response = Response(method, str(url), reply.status_code, dict(reply.headers.items()), reply.content)
            if response.status not in _REDIRECTS or "location" not in response.headers:
                return response
            if response.status == 303 or (response.status in (301, 302) and method == "POST"):
                method, body = "GET", b""
                self.was_answered = True
            url = parse_url(absolute(response, response.headers["location"]))
        message = f"{self.call.method} {self.home} is redirected more than {_MOST_REDIRECTS} times"
        raise OndatraError(message, "check the address and the credentials")

    def _own_auth(self) -> Auth | None:
        pair = self.call.auth or (self.home.userinfo and (self.home.username, self.home.password))
        if authorization := self.headers.get("authorization"):
            self.channel.tell(Secret(authorization.split(" ")[-1]))
        if not pair:
            return None
        auth = Auth(type="basic", username=pair[0], password=pair[1])
        for secret in auth.credentials:
            self.channel.tell(Secret(secret))
        return auth

    def _visit(
        self, method: str, url: httpx.URL, body: bytes, pause: Callable[[httpx.Response], float]
    ) -> httpx.Response:
        self._require_allowed(url)
        at_home = origin(url) == origin(self.home) or _is_upgrade(self.home, url)
        if at_home:
            url, headers = self._with_home_params(url), self.headers
        else:
            if body:
                message = f"{method} {self.home} is sent on to {url.host}, which must not get its body"
                raise OndatraError(message, "send the request to that host yourself")
            url = self._without_secrets(url)
            headers = {name: value for name, value in self.headers.items() if name in _HARMLESS_HEADERS}
        encoded = {name.encode(): value.encode() for name, value in (_DEFAULT_HEADERS | headers).items()}
        request = httpx.Request(method, url, headers=encoded, content=body or None)
        # A jar tells hosts apart but not ports, so it serves only the call's own origin.
        if at_home and self.cookies:
            self.cookies.set_cookie_header(request)

        def transmit(request: httpx.Request) -> httpx.Response:
            return self._transmit(request, self.connection if at_home else None, pause)

        return self._authorised(request, self.auth, transmit) if at_home and self.auth else transmit(request)

    def _authorised(
        self, request: httpx.Request, auth: Auth, transmit: Callable[[httpx.Request], httpx.Response]
    ) -> httpx.Response:
        if auth.type == "oauth2":
            return self._with_access_token(request, transmit)
        if auth.type == "digest":
            flow = httpx.DigestAuth(auth.username, auth.password).sync_auth_flow(request)
            response = transmit(next(flow))
            try:
                return transmit(flow.send(response))
            except StopIteration:
                return response
        if auth.type == "bearer":
            request.headers["authorization"] = "Bearer " + _header_value("authorization", auth.token)
        elif auth.type == "basic":
            request.headers["authorization"] = "Basic " + basic_token(auth.username, auth.password)
        elif auth.place == "header":
            request.headers[auth.name] = _header_value(auth.name, auth.value)
        return transmit(request)

    def _with_access_token(
        self, request: httpx.Request, transmit: Callable[[httpx.Request], httpx.Response]
    ) -> httpx.Response:
        name = self.call.connection or ""
        token = self.channel.ask(AccessToken(name))
        # A refused token is renewed once. The new one can expire too, while the request waits its turn.
        for refused_before in (False, True, True):
            request.headers["authorization"] = f"Bearer {token}"
            response = transmit(request)
            if response.status_code != 401:
                break
            used, token = token, self.channel.ask(AccessToken(name, None if refused_before else token))
            if token == used:
                break
        return response

    def _transmit(
        self, request: httpx.Request, connection: Connection | None, pause: Callable[[httpx.Response], float]
    ) -> httpx.Response:
        certificates = (connection.cert, connection.key, connection.ca) if connection else (None, None, None)
        release = Release(request.url.host, self.call.connection if connection else None)
        self.channel.ask(Permit(release.host, release.connection, self.may_repeat))
        try:
            response = wire.transmit(request, certificates, self.timeout, self.setup.limits)
            if response.status_code == 429:
                release.pause = pause(response)
        finally:
            self.channel.tell(release)
        for cookie in response.headers.get_list("set-cookie"):
            value = cookie.partition(";")[0].partition("=")[2].strip('" ')
            if len(value) >= DISTINCTIVE:
                self.channel.tell(Secret(value))
        if "set-cookie" in response.headers:
            self.cookies.extract_cookies(response)
        return response

    def _require_allowed(self, url: httpx.URL) -> None:
        allowed = self.setup.allow_hosts
        names = (url.host, url.netloc.decode())
        if allowed is not None and not any(fnmatchcase(name, host.lower()) for host in allowed for name in names):
            hint = f"add {url.host} to `allow_hosts` in ondatra.yaml, if you trust it"
            raise OndatraError(f"host {url.host} is not in `allow_hosts`", hint)

    def _with_home_params(self, url: httpx.URL) -> httpx.URL:
        params = dict(self.connection.params) if self.connection else {}
        if self.auth and self.auth.type == "api_key" and self.auth.place == "query":
            params[self.auth.name] = self.auth.value
        # A next link often repeats them.
        missing = {name: value for name, value in params.items() if name not in url.params}
        return parse_url(with_params(str(url), missing)) if missing else url

    def _without_secrets(self, url: httpx.URL) -> httpx.URL:
        """A redirect or next link may carry our own query along."""
        pairs = {pair: unquote_plus(pair.partition("=")[2]) for pair in url.query.decode().split("&")}
        secret = self.channel.ask(WhichAreSecret(list(pairs.values())))
        if not secret:
            return url
        return url.copy_with(query="&".join(p for p, value in pairs.items() if value not in secret).encode() or None)


def _is_upgrade(home: httpx.URL, url: httpx.URL) -> bool:
    return origin(home) == ("http", url.host, None) and origin(url) == ("https", url.host, None)


def _header_value(name: str, value: object) -> str:
    text = as_typed(value).strip()
    if not text.isprintable():
        raise OndatraError(f"header `{name}` holds a line break or control character", "remove it from the value")
    return text
