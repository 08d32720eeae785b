"""A stand-in for Open-Meteo's forecast and historical forecast APIs, free tier. Its numbers are made up."""

import json
import threading
import time
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from urllib.parse import parse_qs

from .open_meteo_query import FORECAST_HOST, HISTORY_HOST, Query, Refusal
from .replies import Reply

HEADERS = {
    "Content-Type": "application/json; charset=utf-8",
    # Not sent by the real service: it marks whatever is recorded from here.
    "X-Made-Up-Data": "These numbers come from a stand-in for Open-Meteo and are not real weather",
}
QUOTA_WINDOWS = {
    "minute": (60, "Minutely API request limit exceeded. Please try again in one minute."),
    "hour": (3600, "Hourly API request limit exceeded. Please try again in the next hour."),
    "day": (86400, "Daily API request limit exceeded. Please try again tomorrow."),
}
MOST_RUNNING_OR_QUEUED = 5


class OpenMeteo:
    """Answers under both real host names, for a client that has `env`.

    It follows the real clock until `today` or `now` is set. `latency` is the seconds that
    a request runs for, while others queue behind it.
    """

    def __init__(self, proxy):
        self.now = None
        self.latency = 0.0
        self.quotas = {"minute": 600, "hour": 5000, "day": 10000}
        self.env = proxy.env
        self.server = proxy.serve(FORECAST_HOST, HISTORY_HOST)
        self.server.route("/v1/forecast", self.forecast)
        self._spent = Counter()
        self._queue = threading.Semaphore(MOST_RUNNING_OR_QUEUED)
        self._running = threading.Lock()

    @property
    def today(self):
        return (self.now or datetime.now(UTC)).astimezone(UTC).date()

    @today.setter
    def today(self, day):
        # At noon UTC nearly every zone has the same date.
        self.now = datetime.fromisoformat(f"{day}T12:00Z")

    def forecast(self, request):
        if not self._queue.acquire(blocking=False):
            return _refused(Refusal("Too many concurrent requests", 429))
        try:
            with self._running:
                time.sleep(self.latency)
                return Reply(200, HEADERS, iter([self._body(request)]))
        except Refusal as refusal:
            return _refused(refusal)
        finally:
            self._queue.release()

    def _body(self, request):
        started = time.perf_counter()
        query = self._charged_query(request)
        locations = [_location_json(query, location, started) for location in query.locations]
        return _array(locations) if len(locations) > 1 else "".join(locations)

    def _charged_query(self, request):
        windows = [(name, time.time() // seconds) for name, (seconds, _) in QUOTA_WINDOWS.items()]
        for name, number in windows:
            if self._spent[name, number] >= self.quotas[name]:
                raise Refusal(QUOTA_WINDOWS[name][1], 429)
        weight = 1  # what a refused request costs
        try:
            query = Query(request.headers["Host"], _parameters(request), self.now or datetime.now(UTC))
            weight = query.weight
            return query
        finally:
            self._spent.update(dict.fromkeys(windows, weight))


def _parameters(request):
    if request.method != "POST":
        return request.query_lists
    if request.headers.get_content_type() != "application/json":
        return parse_qs(request.body.decode())
    return {
        name: [str(item) for item in (value if isinstance(value, list) else [value])]
        for name, value in request.json.items()
    }


def _refused(refusal):
    return Reply(refusal.status, HEADERS, _object(error="true", reason=_text(refusal.reason)))


def _location_json(query, location, started):
    # Written piece by piece, since json.dumps cannot print 0.00.
    fields = {
        "latitude": location.place.latitude,
        "longitude": location.place.longitude,
        "generationtime_ms": (time.perf_counter() - started) * 1000,
        "utc_offset_seconds": int(location.offset.total_seconds()),
        "timezone": _text(location.zone),
        "timezone_abbreviation": _text(_abbreviation(location.offset)),
        "elevation": f"{location.place.elevation:.1f}",
    }
    if location.id:
        fields["location_id"] = location.id
    if query.hourly:
        fields["hourly_units"], fields["hourly"] = _section(query, location, query.hourly, hours_per_row=1)
    if query.daily:
        fields["daily_units"], fields["daily"] = _section(query, location, query.daily, hours_per_row=24)
    return _object(**fields)


def _section(query, location, variables, hours_per_row):
    local_hours = [
        (day - date(1970, 1, 1)).days * 24 + hour for day in location.days for hour in range(0, 24, hours_per_row)
    ]
    offset_seconds = int(location.offset.total_seconds())
    if query.unixtime:
        times = [hour * 3600 - offset_seconds for hour in local_hours]
    else:
        pattern = "%Y-%m-%dT%H:%M" if hours_per_row == 1 else "%Y-%m-%d"
        times = [_text(datetime.fromtimestamp(hour * 3600, UTC).strftime(pattern)) for hour in local_hours]
    units = {"time": _text("unixtime" if query.unixtime else "iso8601")}
    series = {"time": _array(times)}
    # Half-hour zones are read at the whole-hour offset.
    starts = [hour - int(offset_seconds / 3600) for hour in local_hours]
    for name, variable in variables.items():
        unit = query.units[variable.unit]
        units[name] = _text(unit.label)
        series[name] = _array(
            unit.format(variable.over(location.place, range(start, start + hours_per_row))) for start in starts
        )
    return _object(**units), _object(**series)


def _abbreviation(offset):
    if not offset:
        return "GMT"
    hours, minutes = divmod(abs(offset) // timedelta(minutes=1), 60)
    return f"GMT{'-' if offset < timedelta() else '+'}{hours}" + (f":{minutes}" if minutes else "")


def _text(value):
    return json.dumps(value, ensure_ascii=False)


def _array(items):
    return "[" + ",".join(map(str, items)) + "]"


def _object(**fields):
    return "{" + ",".join(f'"{name}":{value}' for name, value in fields.items()) + "}"
