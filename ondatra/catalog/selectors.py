"""Selectors -> models: `raw.x`, a path, `raw.*`, `+x`, `x+`, `tag:t`."""

import os
import unicodedata
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from ondatra.catalog.files import MODEL_SUFFIXES
from ondatra.catalog.graph import Catalog, ancestors, descendants
from ondatra.catalog.model import Model
from ondatra.errors import ProjectError, suggest


def select(catalog: Catalog, selectors: Iterable[str], exclude: Iterable[str] = ()) -> list[Model]:
    """The chosen models, in the catalog's order; with no selector, all."""
    chosen = _union(catalog, selectors) or set(catalog.models)
    chosen -= _union(catalog, exclude)
    return [model for model in catalog.models if model in chosen]


def _union(catalog: Catalog, selectors: Iterable[str]) -> set[Model]:
    chosen: set[Model] = set()
    for selector in selectors:
        for model in _named(catalog, _composed(selector.strip("+"))):
            chosen.add(model)
            if selector.startswith("+"):
                chosen |= ancestors(model)
            if selector.endswith("+"):
                chosen |= descendants(model)
    return chosen


def _named(catalog: Catalog, name: str) -> list[Model]:
    if owner := catalog.owner(name):
        return [owner]
    if name.lower().startswith("tag:"):
        tag = name[4:].casefold()
        found = [model for model in catalog.models if tag in map(str.casefold, model.settings.tags)]
        hint = suggest(tag, (tag for model in catalog.models for tag in model.settings.tags))
    elif "/" in name or os.sep in name or name.lower().endswith(tuple(MODEL_SUFFIXES)):
        places = {_composed(os.path.abspath(place)) for place in (name, catalog.root / name)}
        paths = {model: Path(_composed(str(catalog.root / model.file))) for model in catalog.models}
        found = [model for model, path in paths.items() if any(map(path.is_relative_to, places))]
        hint = suggest(name, (model.file for model in catalog.models))
    elif "*" in name or "?" in name:
        found = [model for model in catalog.models if fnmatchcase(model.name.casefold(), name.casefold())]
        hint = suggest(name, (model.name.partition(".")[0] + ".*" for model in catalog.models))
    else:
        return [catalog.model(name)]
    if not found:
        raise ProjectError(f"no model matches `{name}`", hint)
    return found


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)
