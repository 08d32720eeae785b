"""The project's settings and scripts -> the `Setup` that every worker gets."""

from urllib.parse import urlsplit

from msgspec.structs import replace

from ondatra.catalog.graph import Catalog
from ondatra.catalog.model import Model
from ondatra.catalog.variables import referenced
from ondatra.engine.permits import DEFAULT_CONCURRENCY
from ondatra.errors import OndatraError
from ondatra.extract.messages import Mode, Setup
from ondatra.masking import DISTINCTIVE
from ondatra.settings.project import Connection
from ondatra.settings.reading import SettingError

_MOST_PAGES_AHEAD = 32


def make_setup(catalog: Catalog, models: list[Model], mode: Mode) -> Setup:
    settings, variables = catalog.settings, catalog.variables
    credentials = {name for it in settings.connections.values() for name in referenced([it.auth, it.headers])}
    for proxy in (value for name, value in variables.values.items() if name.lower().endswith("_proxy")):
        _hide_in_url(catalog, proxy, with_path=False)
    scripts: dict[str, str] = {}
    for file in {model.script for model in models if model.script}:
        scripts |= catalog.scripts.closure(file)
    limits = [it.concurrency or 0 for it in (*settings.hosts.values(), *settings.connections.values())]
    return Setup(
        scripts=scripts,
        connections={name: _resolve(catalog, name, mode) for name in settings.connections},
        env={
            name: variables.values.get(name) for name in (*variables.in_file, *settings.env) if name not in credentials
        },
        credential_variables=credentials,
        limits=settings.limits,
        allow_hosts=settings.allow_hosts,
        most_concurrency=min(max([DEFAULT_CONCURRENCY, *limits]), _MOST_PAGES_AHEAD),
        mode=mode,
    )


def _resolve(catalog: Catalog, name: str, mode: Mode) -> Connection | OndatraError:
    written, expand = catalog.settings.connections[name], catalog.variables.expand
    key = ""
    try:
        resolved = {}
        for key in ("auth", "headers", "params", "base_url", "cert", "key", "ca"):
            value = getattr(written, key)
            if key in ("cert", "key", "ca"):
                is_needed = value and mode != "replay"
                resolved[key] = _read_pem(catalog, expand(value, secret=False)) if is_needed else None
            else:
                resolved[key] = expand(value, secret=key != "base_url")
    except SettingError as error:
        message = f"connection `{name}`: {error.message}, and its variable is empty"
        return catalog.origin.error(("connections", name, key), message, error.hint)
    except OndatraError as error:
        return catalog.origin.error(("connections", name, key), f"connection `{name}`: {error.message}", error.hint)
    connection = replace(written, **resolved)
    for secret in connection.auth.credentials if connection.auth else ():
        catalog.variables.secrets.add(secret)
    for header, value in connection.headers.items():
        if header.lower() in ("authorization", "cookie"):
            catalog.variables.secrets.add(value.split(" ")[-1])
    for variable in referenced(written.base_url):
        _hide_in_url(catalog, catalog.variables.values.get(variable, ""), with_path=True, base_url=connection.base_url)
    _hide_in_url(catalog, connection.base_url, with_path=False)
    return connection


def _hide_in_url(catalog: Catalog, value: str, *, with_path: bool, base_url: str = "") -> None:
    """A URL's host is no secret, but its password is, and so is a path that came from the environment."""
    try:
        parts, host = urlsplit(value), urlsplit(base_url).netloc.rpartition("@")[2]
    except ValueError:
        return
    if parts.password:
        catalog.variables.secrets.add(parts.password)
    for piece in [parts.path.strip("/"), parts.query] if parts.netloc else [value]:
        if with_path and len(piece) >= DISTINCTIVE and piece not in host:
            catalog.variables.secrets.add(piece)


def _read_pem(catalog: Catalog, path: str) -> str:
    try:
        return (catalog.root / path).read_text(encoding="ascii", errors="ignore")
    except OSError as error:
        raise OndatraError(f"cannot read {path}: {error.strerror}", "give the path of a PEM file") from None
