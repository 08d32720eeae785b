"""`math`: Python's functions of the same names, except that a result is always a finite number."""

from __future__ import annotations

import math
from collections.abc import Callable

from ondatra.errors import OndatraError
from ondatra.extract.script.modules import expect


def _finite(function: Callable[..., float]) -> Callable[..., float]:
    name = f"math.{function.__name__}"

    def checked(*numbers: float) -> float:
        for number in numbers:
            expect(name, number, int, float)
        try:
            result = function(*numbers)
        except (ValueError, ArithmeticError):
            result = math.nan
        if isinstance(result, float) and not math.isfinite(result):
            raise OndatraError(f"{name}({', '.join(map(str, numbers))}) has no finite result")
        return result

    # Python names the function in its own complaints about arguments.
    checked.__qualname__ = name
    return checked


floor = _finite(math.floor)
ceil = _finite(math.ceil)
sqrt = _finite(math.sqrt)
pow = _finite(math.pow)
exp = _finite(math.exp)
log = _finite(math.log)
log10 = _finite(math.log10)
hypot = _finite(math.hypot)
sin = _finite(math.sin)
cos = _finite(math.cos)
tan = _finite(math.tan)
asin = _finite(math.asin)
acos = _finite(math.acos)
atan = _finite(math.atan)
atan2 = _finite(math.atan2)
radians = _finite(math.radians)
degrees = _finite(math.degrees)
