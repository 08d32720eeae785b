"""Python values -> JSON text from which `unpack` in the prelude rebuilds them exactly.

The interpreter's own decoder sorts keys and rounds wide integers, so it is given only arrays:
one level of the value at a time, deepest first, with containers standing in as their keys' number.
"""

from itertools import accumulate, chain
from typing import Any

import msgspec

from ondatra.batch.shape import too_deep
from ondatra.settings.project import Limits

# A reply's own envelope does not count towards the depth of its rows.
_ENVELOPE_LEVELS = 5


def pack(value: Any, limits: Limits) -> str:
    levels: list[list[Any]] = []
    values = [value]
    while values:
        if len(levels) > limits.nesting + _ENVELOPE_LEVELS:
            raise too_deep(limits)
        level, values = _level(values)
        levels.append(level)
    return msgspec.json.encode(levels[::-1]).decode()


def _level(values: list[Any]) -> tuple[list[Any], list[Any]]:
    """A level as `unpack` takes it, and the values of the level below."""
    kinds = set(map(type, values))
    places = [at for at, value in enumerate(values) if type(value) in (dict, list)] if kinds & {dict, list} else []
    containers = [values[at] for at in places]
    key_sets: dict[tuple[str, ...] | None, int] = {}
    for at, container in zip(places, containers, strict=True):
        values[at] = key_sets.setdefault(tuple(container) if type(container) is dict else None, len(key_sets))
    wide = _spell_wide_integers(values) if int in kinds else []
    below = list(chain.from_iterable(each.values() if type(each) is dict else each for each in containers))
    return [values, places, list(accumulate(map(len, containers))), list(key_sets), wide], below


def _spell_wide_integers(values: list[Any]) -> list[int]:
    try:
        # MessagePack holds exactly the integers that the interpreter's decoder does.
        msgspec.msgpack.encode(values)
    except OverflowError:
        wide = [at for at, value in enumerate(values) if type(value) is int and abs(value) >= 2**63]
        for at in wide:
            values[at] = str(values[at])
        return wide
    return []
