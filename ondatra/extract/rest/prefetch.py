"""Pages fetched ahead, when `total` tells which ones will be asked for.

The paging loop alone decides what comes next. This only guesses, and a wrong guess is dropped.
"""

import threading
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from typing import Any

from ondatra.extract.messages import Response


class Prefetcher:
    def __init__(self, fetch: Callable[[Any], Response], width: int) -> None:
        self._fetch = fetch
        self._width = width
        self._guesses: Iterator[int] = iter(())
        self._ahead: dict[int, SimpleQueue[Response | Exception]] = {}

    def expect(self, places: range) -> None:
        self._guesses = iter(places)

    def get(self, place: Any) -> Response:
        while len(self._ahead) < self._width and (guess := next(self._guesses, None)) is not None:
            self._ahead[guess] = SimpleQueue()
            threading.Thread(target=self._fetch_into, args=(guess, self._ahead[guess]), daemon=True).start()
        if not self._ahead or place not in self._ahead:
            self._guesses, self._ahead = iter(()), {}
            return self._fetch(place)
        outcome = self._ahead.pop(place).get()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _fetch_into(self, place: int, outcome: SimpleQueue[Response | Exception]) -> None:
        try:
            outcome.put(self._fetch(place))
        except Exception as error:
            outcome.put(error)
