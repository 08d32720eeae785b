"""A shape as a msgspec type: rows that decode under it hold nothing new, proved at C speed."""

from functools import reduce
from operator import or_
from typing import Annotated, Any

import msgspec

from ondatra.batch.shape import INTEGER_BOUNDS, STRINGS, TIME_PATTERNS, Seen, Shape


class Sieve:
    def __init__(self, shape: Shape) -> None:
        self._decoder = msgspec.json.Decoder(_struct(shape))

    def passes(self, lines: bytes) -> bool:
        try:
            self._decoder.decode_lines(lines)
        except msgspec.DecodeError:
            return False
        return True


def _struct(shape: Shape) -> Any:
    # msgspec cannot name a field with these characters. Left out, such a row takes the slow way.
    keys = [key for key in shape.fields if key.isprintable() and '"' not in key and "\\" not in key]
    names = {f"field{index}": key for index, key in enumerate(keys)}
    fields = [(name, _type(shape.fields[key]), None) for name, key in names.items()]
    return msgspec.defstruct("Row", fields, rename=names, forbid_unknown_fields=True, gc=False)


def _type(shape: Shape) -> Any:
    seen = shape.seen
    choices: list[Any] = []
    if Seen.BOOLEAN in seen:
        choices.append(bool)
    if seen & (Seen.INTEGER | Seen.LONG | Seen.HUGE | Seen.GIANT):
        bound = INTEGER_BOUNDS[Seen.LONG if seen & (Seen.LONG | Seen.HUGE | Seen.GIANT) else Seen.INTEGER]
        choices.append(int if Seen.GIANT in seen else Annotated[int, msgspec.Meta(ge=-bound, le=bound - 1)])
    elif Seen.FRACTION in seen:
        # Without its own choice, an integer of any size would pass as a float.
        bound = INTEGER_BOUNDS[Seen.INTEGER]
        choices.append(Annotated[int, msgspec.Meta(ge=-bound, le=bound - 1)])
    if Seen.FRACTION in seen:
        choices.append(float)
    if strings := seen & STRINGS:
        pattern = TIME_PATTERNS.get(strings)
        choices.append(Annotated[str, msgspec.Meta(pattern=rf"\A{pattern}\Z")] if pattern else str)
    if shape.item:
        choices.append(list[_type(shape.item)])  # type: ignore[misc]
    if seen & (Seen.OBJECT | Seen.MAP):
        choices.append(dict if Seen.MAP in seen else _struct(shape))
    return reduce(or_, choices) | None if choices else None
