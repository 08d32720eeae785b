"""An OAuth2 provider whose protocol is oauthlib's, guarding one paged resource of made-up items."""

import base64
import json
import math
import secrets
import threading
import time
from types import SimpleNamespace
from urllib.parse import unquote_plus

from oauthlib import oauth2

from .replies import Reply


class OAuthProvider:
    """Grants `client_credentials` and `refresh_token`. Each refresh token works once."""

    client_id = "test-client"
    client_secret = "made-up-client-secret"
    scope = "read"

    def __init__(self, server):
        self.expires_in = 3600  # seconds, for tokens issued from now on
        self.items = [{"id": number} for number in range(1, 51)]
        self.page_size = 10
        self.grants = []  # the grant type of each token issued
        self.refusals = []  # the error of each token request refused
        self.issued_tokens = []  # access and refresh tokens alike
        self.server = server
        self.url = server.url
        self.token_url = server.route("/token", self._token)
        self.items_url = server.route("/items", self._items)
        self._tokens = _TokenStore(self)
        self._endpoints = oauth2.Server(self._tokens, token_expires_in=lambda _: self.expires_in)
        self._lock = threading.Lock()

    @property
    def renewals(self):
        """How many access tokens were issued after the first, by either grant."""
        return max(0, len(self.grants) - 1)

    def new_refresh_token(self):
        """The token that a user would get by consenting in a browser."""
        token = secrets.token_urlsafe()
        self._tokens.unused_refresh_tokens.add(token)
        self.issued_tokens.append(token)
        return token

    def expire_access_tokens(self):
        """End every access token early, so that its holder learns of it from a 401."""
        self._tokens.expiry_by_access_token.clear()

    def _token(self, request):
        with self._lock:
            try:
                headers, body, status = self._endpoints.create_token_response(*self._for_oauthlib(request))
            except oauth2.OAuth2Error as error:
                headers, body, status = {"Content-Type": "application/json"}, error.json, error.status_code
            if status != 200:
                self.refusals.append(json.loads(body)["error"])
        return Reply(status, headers, body)

    def _items(self, request):
        allowed, _ = self._endpoints.verify_request(*self._for_oauthlib(request), scopes=[self.scope])
        if not allowed:
            return Reply(401, {"WWW-Authenticate": 'Bearer error="invalid_token"'}, {"error": "invalid_token"})
        start = int(request.query.get("cursor", 0))
        end = start + self.page_size
        return {"data": self.items[start:end], "next": end if end < len(self.items) else None}

    def _for_oauthlib(self, request):
        return self.url + request.target, request.method, request.body.decode(), dict(request.headers)


class _TokenStore(oauth2.RequestValidator):
    def __init__(self, provider):
        self.provider = provider
        self.expiry_by_access_token = {}
        self.unused_refresh_tokens = set()

    def authenticate_client(self, request):
        client_id, secret = request.client_id, request.client_secret
        scheme, _, encoded = request.headers.get("Authorization", "").partition(" ")
        if scheme == "Basic":
            client_id, _, secret = map(unquote_plus, base64.b64decode(encoded).decode().partition(":"))
        request.client = SimpleNamespace(client_id=client_id)
        return (client_id, secret) == (self.provider.client_id, self.provider.client_secret)

    def validate_grant_type(self, client_id, grant_type, client, request):
        return grant_type in ("client_credentials", "refresh_token")

    def get_default_scopes(self, client_id, request):
        return [self.provider.scope]

    def get_original_scopes(self, refresh_token, request):
        return [self.provider.scope]

    def validate_scopes(self, client_id, scopes, client, request):
        return scopes == [self.provider.scope]

    def validate_refresh_token(self, refresh_token, client, request):
        return refresh_token in self.unused_refresh_tokens

    def validate_bearer_token(self, token, scopes, request):
        return time.monotonic() < self.expiry_by_access_token.get(token, -math.inf)

    def save_bearer_token(self, token, request):
        self.expiry_by_access_token[token["access_token"]] = time.monotonic() + token["expires_in"]
        self.provider.grants.append(request.grant_type)
        self.provider.issued_tokens.append(token["access_token"])
        if "refresh_token" in token:
            self.unused_refresh_tokens.remove(request.refresh_token)
            self.unused_refresh_tokens.add(token["refresh_token"])
            self.provider.issued_tokens.append(token["refresh_token"])
