"""The request to an OAuth2 token endpoint (RFC 6749), by client credentials or by refresh token."""

from typing import Any
from urllib.parse import quote_plus

import msgspec

from ondatra.errors import OndatraError
from ondatra.extract.http import responses
from ondatra.extract.http.call import Call
from ondatra.extract.http.retries import DEFAULT_RETRIES
from ondatra.extract.http.session import Session
from ondatra.extract.messages import Channel, Response, Setup
from ondatra.settings.project import Auth, Connection
from ondatra.settings.units import is_number


class Grant(msgspec.Struct):
    access_token: str = ""
    refresh_token: str | None = None
    # Loosely typed: an odd value must not cost the refresh token that came with it.
    expires_in: Any = None
    error: Any = None

    @property
    def life(self) -> float:
        """In seconds; 0 if the server does not say."""
        return float(self.expires_in) if is_number(str(self.expires_in)) else 0


def request_grant(connection: Connection, auth: Auth, refresh: str, setup: Setup, channel: Channel) -> Grant:
    issuer = Connection(
        base_url=auth.token_url, timeout=connection.timeout, cert=connection.cert, key=connection.key, ca=connection.ca
    )
    session = Session(msgspec.structs.replace(setup, connections={"issuer": issuer}, mode="live"), channel)
    response = session.send(_call(auth, refresh, in_header=bool(auth.client_secret)))
    # Section 2.3.1 has servers take the client's secret in a header; some take it only in the body.
    may_want_body = response.status in (400, 401) and _grant(response).error not in ("invalid_grant", "invalid_scope")
    if auth.client_secret and may_want_body:
        response = session.send(_call(auth, refresh, in_header=False))
    if responses.is_transient(response.status):
        raise responses.status_error(response)
    hint = "check `token_url`, `client_id`, `client_secret` and `scope`"
    hint += ", or get a new `refresh_token`" if refresh else ""
    if not responses.is_ok(response):
        raise responses.status_error(response, cure=hint)
    grant = _grant(response)
    if not grant.access_token:
        # The body is not shown: it may hold a token in a form that we do not know.
        detail = f"the server said: {grant.error}" if grant.error else None
        raise OndatraError(f"the reply to {responses.describe(response)} has no `access_token`", hint, detail=detail)
    return grant


def _call(auth: Auth, refresh: str, *, in_header: bool) -> Call:
    form = {
        "grant_type": "refresh_token" if refresh else "client_credentials",
        "refresh_token": refresh,
        "scope": " ".join(auth.scope),
    }
    if not in_header:
        form |= {"client_id": auth.client_id, "client_secret": auth.client_secret}
    return Call(
        method="POST",
        url="",
        connection="issuer",
        headers={"accept": "application/json"},
        data={name: value for name, value in form.items() if value},
        auth=(quote_plus(auth.client_id), quote_plus(auth.client_secret)) if in_header else None,
        # A refresh token may be good for one use, so that request is repeated only if it cannot have arrived.
        retry=None if refresh else DEFAULT_RETRIES,
    )


def _grant(response: Response) -> Grant:
    try:
        return msgspec.json.decode(response.body, type=Grant)
    except ValueError:
        return Grant()
