"""The settings in ondatra.yaml."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from ondatra.masking import basic_token
from ondatra.settings import units
from ondatra.settings.reading import SettingError

Positive = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(ge=0.001)]
Retries = Annotated[int, Meta(ge=0)]

_AUTH_NEEDS = {
    "bearer": ("token",),
    "basic": ("username",),
    "digest": ("username", "password"),
    "api_key": ("name", "value"),
    "oauth2": ("token_url", "client_id"),
}


class Auth(Struct, kw_only=True):
    type: Literal["bearer", "basic", "digest", "api_key", "oauth2"]
    token: str = ""
    username: str = ""
    password: str = ""
    name: str = ""
    value: str = ""
    place: Literal["header", "query"] = field(default="header", name="in")
    token_url: str = ""
    client_id: str = ""
    client_secret: str = ""
    scope: list[str] = []
    refresh_token: str = ""

    def __post_init__(self) -> None:
        for key in _AUTH_NEEDS[self.type]:
            if not getattr(self, key):
                raise SettingError("type", f"auth `{self.type}` needs `{key}`", f"give `{key}` a value")

    @property
    def credentials(self) -> list[str]:
        # Some APIs take their key as the user name, with no password.
        password = self.password or self.username
        pair = basic_token(self.username, self.password) if self.username else ""
        return [self.token, password, pair, self.value, self.client_secret, self.refresh_token]


class Politeness(Struct, kw_only=True):
    concurrency: Positive | None = None
    rate_limit: str | None = None

    def __post_init__(self) -> None:
        if self.rate_limit:
            units.rate(self.rate_limit)


class Connection(Politeness, kw_only=True):
    base_url: str
    auth: Auth | None = None
    headers: dict[str, str] = {}
    params: dict[str, str | list[str]] = {}
    timeout: Seconds | None = None
    retry: Retries | None = None
    cert: str | None = None
    key: str | None = None
    ca: str | None = None


class Destination(Struct, kw_only=True):
    type: Literal["csv", "parquet"]
    path: str
    formulas: Literal["guard", "keep"] = "guard"


class Limits(Struct, kw_only=True):
    memory: str = "2GB"
    script_seconds: Seconds = 60
    response_size: str = "512MB"
    nesting: Positive = 100
    columns: Positive = 5000

    def __post_init__(self) -> None:
        units.size(self.memory, "memory")
        units.size(self.response_size, "response_size")


class Executor(Struct, kw_only=True):
    type: Literal["local", "dask"] = "local"
    address: str | None = None
    cert: str | None = None
    key: str | None = None
    ca: str | None = None

    def __post_init__(self) -> None:
        if self.type == "dask" and not self.address:
            raise SettingError("type", "executor `dask` needs `address`", "add `address: tcp://HOST:8786`")


class ProjectSettings(Struct, kw_only=True):
    database: str = "ondatra.duckdb"
    workers: Positive = 32
    connections: dict[str, Connection] = {}
    hosts: dict[str, Politeness] = {}
    allow_hosts: list[str] | None = None
    env: list[str] = []
    destinations: dict[str, Destination] = {}
    limits: Limits = field(default_factory=Limits)
    executor: Executor = field(default_factory=Executor)
    defaults: dict[str, Any] = {}
