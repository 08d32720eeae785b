"""OAuth2 access tokens: renewed once for all workers, with a rotated refresh token saved before use."""

import os
import threading
import time
from collections import defaultdict
from pathlib import Path
from queue import SimpleQueue
from typing import Any
from urllib.parse import quote_plus

import locket
import msgspec

from ondatra.digest import digest
from ondatra.engine.permits import Permits, Ticket
from ondatra.errors import OndatraError, StoppedError
from ondatra.extract.messages import AccessToken, Permit, Release, Response, Secret, Setup, WhichAreSecret
from ondatra.masking import Secrets, basic_token
from ondatra.settings.project import Auth, Connection
from ondatra.warehouse.database import make_private_folder

# A token is renewed this long before it expires, or after nine tenths of a short life.
_MARGIN_SECONDS = 30
_PATIENCE_AT_STOP = 0.5


class _Token(msgspec.Struct):
    access: str = ""
    renew_at: float | None = None
    refresh: str = ""

    def serves(self, refused: str | None) -> bool:
        return self.access not in ("", refused) and (self.renew_at is None or time.time() < self.renew_at)


class Tokens:
    def __init__(self, root: Path, setup: Setup, permits: Permits, secrets: Secrets) -> None:
        self._folder = root / ".ondatra" / "tokens"
        self._setup = setup
        self._secrets = secrets
        self._channel = _OwnChannel(permits, secrets)
        self._known: dict[str, _Token] = defaultdict(_Token)
        self._failures: dict[str, OndatraError] = {}
        self._renewing = threading.Lock()

    def get(self, question: AccessToken) -> str:
        connection = self._setup.connections[question.connection]
        assert isinstance(connection, Connection) and connection.auth
        # Named by its settings, so that a new refresh token in .env starts a new chain.
        name = digest(connection.auth)
        if not self._known[name].serves(question.refused):
            with self._renewing:
                if name in self._failures:
                    raise OndatraError(**self._failures[name].as_dict())
                if not self._known[name].serves(question.refused):
                    try:
                        self._known[name] = self._from_disk_or_server(name, connection, connection.auth, question)
                    except OndatraError as error:
                        self._failures[name] = OndatraError(**error.as_dict())
                        raise
        return self._known[name].access

    def close(self) -> None:
        """Let a renewal that is under way save its token."""
        self._channel.stopped.set()
        if self._renewing.acquire(timeout=_PATIENCE_AT_STOP):
            self._renewing.release()

    def _from_disk_or_server(self, name: str, connection: Connection, auth: Auth, question: AccessToken) -> _Token:
        make_private_folder(self._folder)
        path = self._folder / f"{name}.json"
        # Another process may be renewing it, for another database.
        with locket.lock_file(str(path.with_suffix(".lock"))):
            token = msgspec.json.decode(path.read_bytes(), type=_Token) if path.exists() else _Token()
            self._hide(token)
            if not token.serves(question.refused):
                # Opened first: a refresh token must not be spent if its successor cannot be kept.
                partial = path.with_suffix(".partial")
                with open(partial, "wb", opener=lambda file, flags: os.open(file, flags, 0o600)) as file:
                    token = self._renew(question.connection, connection, auth, token.refresh or auth.refresh_token)
                    file.write(msgspec.json.encode(token))
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(path)
        return token

    def _hide(self, token: _Token) -> None:
        self._secrets.add(token.access)
        self._secrets.add(token.refresh)

    def _renew(self, name: str, connection: Connection, auth: Auth, refresh: str) -> _Token:
        from ondatra.extract.http.responses import is_ok, parse_json, status_error

        asked_at = time.time()
        response = self._ask_server(connection, auth, refresh, in_header=bool(auth.client_secret))
        # RFC 6749 (2.3.1) has servers take the client's secret in a header; some take it only in the body.
        if auth.client_secret and response.status in (400, 401) and b"invalid_grant" not in response.body:
            response = self._ask_server(connection, auth, refresh, in_header=False)
        if not is_ok(response):
            error = status_error(response)
            error.message = f"connection `{name}` got no token: {error.message}"
            if response.status < 500 and response.status != 429:
                error.hint = (
                    "check `token_url`, `client_id` and `client_secret`"
                    + ", or get a new `refresh_token`" * bool(refresh)
                )
            raise error
        try:
            issued = parse_json(response, dict[str, Any])
            life = float(issued.get("expires_in") or 0)
            renew_at = asked_at + life - min(_MARGIN_SECONDS, life / 10) if life else None
            # RFC 6749 (6): a reply without a refresh token leaves the old one valid.
            token = _Token(
                str(issued["access_token"]), renew_at, refresh and str(issued.get("refresh_token") or refresh)
            )
        except (OndatraError, KeyError, ValueError, TypeError):
            # The body is not shown: it may hold a token in a form that we do not know.
            raise OndatraError(
                f"the token reply of connection `{name}` has no `access_token`", "check `token_url`"
            ) from None
        self._hide(token)
        return token

    def _ask_server(self, connection: Connection, auth: Auth, refresh: str, *, in_header: bool) -> Response:
        from ondatra.extract.http.call import Call
        from ondatra.extract.http.session import Session

        form = (
            {"grant_type": "refresh_token", "refresh_token": refresh}
            if refresh
            else {"grant_type": "client_credentials"}
        )
        form |= {"scope": " ".join(auth.scope)} if auth.scope else {}
        headers: dict[str, Any] = {"accept": "application/json"}
        if in_header:
            headers["authorization"] = "Basic " + basic_token(
                quote_plus(auth.client_id), quote_plus(auth.client_secret)
            )
        else:
            form |= {"client_id": auth.client_id} | (
                {"client_secret": auth.client_secret} if auth.client_secret else {}
            )
        issuer = Connection(base_url=auth.token_url, cert=connection.cert, key=connection.key, ca=connection.ca)
        setup = msgspec.structs.replace(self._setup, connections={"issuer": issuer}, mode="live")
        # A refresh token may be good for one use, so that request is repeated only if it cannot have arrived.
        call = Call(
            method="POST", url="", connection="issuer", headers=headers, data=form, retry=None if refresh else 3
        )
        return Session(setup, self._channel).send(call)


class _OwnChannel:
    """For requests that the coordinator sends itself."""

    def __init__(self, permits: Permits, secrets: Secrets) -> None:
        self._permits = permits
        self._secrets = secrets
        self.stopped = threading.Event()

    def tell(self, message: msgspec.Struct) -> None:
        if isinstance(message, Release):
            self._permits.release(Release(message.host, None, message.pause))
        elif isinstance(message, Secret):
            self._secrets.add(message.value)

    def ask(self, question: msgspec.Struct) -> Any:
        if isinstance(question, WhichAreSecret):
            return [value for value in question.values if value in self._secrets]
        assert isinstance(question, Permit)
        granted: SimpleQueue[bool] = SimpleQueue()
        self._permits.request(
            Permit(question.host, None), Ticket(lambda: not self.is_cancelled(), granted.put, lambda _: None)
        )
        if not granted.get():
            raise StoppedError

    def wait(self, seconds: float) -> None:
        if self.stopped.wait(seconds):
            raise StoppedError

    def is_cancelled(self) -> bool:
        return self.stopped.is_set()
