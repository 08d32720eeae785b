"""Open-Meteo's forecast parameters, read and refused in the service's own words."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from .made_up_weather import DAILY, HOURLY, Place

FORECAST_HOST = "api.open-meteo.com"
HISTORY_HOST = "historical-forecast-api.open-meteo.com"

# Real parameters that the stand-in lacks. Ignoring them, like unknown ones, would let a test pass wrongly.
NOT_MODELLED = {
    *("current", "minutely_15", "models", "apikey"),
    *("past_hours", "forecast_hours", "start_hour", "end_hour"),
}

ZONES = {
    "Africa/Nairobi": (-1.3, 36.8),
    "America/New_York": (40.7, -74.0),
    "America/Sao_Paulo": (-23.6, -46.6),
    "America/Toronto": (43.7, -79.4),
    "Asia/Kolkata": (19.1, 72.9),
    "Asia/Seoul": (37.6, 127.0),
    "Asia/Tokyo": (35.7, 139.7),
    "Atlantic/Reykjavik": (64.1, -21.9),
    "Australia/Sydney": (-33.9, 151.2),
    "Europe/Berlin": (52.5, 13.4),
    "Europe/Lisbon": (38.7, -9.1),
    "Europe/London": (51.5, -0.1),
    "Europe/Paris": (48.9, 2.4),
    "Europe/Stockholm": (59.3, 18.1),
    "Europe/Zurich": (47.4, 8.5),
}


class Unit(NamedTuple):
    label: str
    decimals: int
    factor: float = 1
    shift: float = 0

    def format(self, metric_value):
        return f"{metric_value * self.factor + self.shift:.{self.decimals}f}"


UNIT_CHOICES = {  # the default comes first
    "temperature_unit": {"celsius": Unit("°C", 1), "fahrenheit": Unit("°F", 1, 1.8, 32)},
    "precipitation_unit": {"mm": Unit("mm", 2), "inch": Unit("inch", 3, 1 / 25.4)},
    "wind_speed_unit": {
        "kmh": Unit("km/h", 1),
        "ms": Unit("m/s", 2, 1 / 3.6),
        "mph": Unit("mp/h", 1, 1 / 1.609344),
        "kn": Unit("kn", 1, 1 / 1.852),
    },
}


class Refusal(Exception):
    def __init__(self, reason, status=400):
        self.reason, self.status = reason, status


@dataclass
class Location:
    id: int
    place: Place
    zone: str
    offset: timedelta  # the zone's offset now; the service uses it for every date
    days: list


class Query:
    def __init__(self, host, parameters, now):
        if lacking := sorted(NOT_MODELLED & parameters.keys()):
            raise NotImplementedError(f"the Open-Meteo stand-in does not model {lacking}")
        self._parameters = {name: ",".join(values).split(",") for name, values in parameters.items()}
        self._now = now
        today = now.astimezone(UTC).date()
        self._earliest = date(2016, 1, 1) if host == HISTORY_HOST else today - timedelta(93)
        self._latest = today + timedelta(15)
        self._most_past_days = (today - self._earliest).days
        self._default_forecast_days = 1 if host == HISTORY_HOST else 7

        self.hourly = self._variables("hourly", HOURLY, "ForecastVariable")
        self.daily = self._variables("daily", DAILY, "ForecastVariableDaily")
        self.unixtime = self._choice("timeformat", {"iso8601": False, "unixtime": True})
        self.units = {"%": Unit("%", 0), "wmo code": Unit("wmo code", 0)}
        for name, choices in UNIT_CHOICES.items():
            self.units[next(iter(choices.values())).label] = self._choice(name, choices)
        self.locations = [self._location(index, place) for index, place in enumerate(self._places())]
        if self.weight > 5000:
            raise Refusal("Your API call requests too much data. Please reduce the number of variables.")

    @property
    def weight(self):
        """How many calls this counts as, against the quotas."""
        variables = len(self.hourly) + len(self.daily)
        return sum(max(1, variables / 10 * max(1, len(location.days) / 14)) for location in self.locations)

    def _list(self, name, convert=str):
        try:
            return [convert(text) for text in self._parameters.get(name, [])]
        except ValueError:
            raise Refusal(f"Data corrupted at path '{name}'.") from None

    def _one_each(self, name, index, default, convert=str):
        values = self._list(name, convert) or [default]
        if len(values) not in (1, len(self._list("latitude"))):
            raise Refusal(f"Parameter '{name}' and coordinates must have the same number of elements")
        return values[index % len(values)]

    def _choice(self, name, choices):
        text = (self._list(name) or list(choices))[0]
        return _look_up(text, choices, name.title().replace("_", ""))

    def _variables(self, section, known, type_name):
        return {name: _look_up(name, known, type_name) for name in self._list(section)}

    def _places(self):
        latitudes, longitudes = self._list("latitude", float), self._list("longitude", float)
        if len(latitudes) != len(longitudes):
            raise Refusal("Parameter 'latitude' and 'longitude' must have the same number of elements")
        if len(latitudes) > 1000:
            raise Refusal("Only up to 1000 locations can be requested at once")
        for name, values, bound in (("Latitude", latitudes, 90), ("Longitude", longitudes, 180)):
            for value in values:
                if not -bound <= value <= bound:
                    raise Refusal(f"{name} must be in range of -{bound} to {bound}°. Given: {value}.")
        return map(Place, map(_grid_cell, latitudes), map(_grid_cell, longitudes))

    def _location(self, index, place):
        zone = self._one_each("timezone", index, "GMT")
        if zone == "auto":
            zone = _zone_at(place)
        try:
            local_now = self._now.astimezone(ZoneInfo(zone))
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise Refusal("Invalid timezone") from None
        first, count = self._dated_window(index) or self._relative_window(local_now.date())
        days = [first + timedelta(day) for day in range(count)]
        return Location(self._one_each("location_id", index, index, int), place, zone, local_now.utcoffset(), days)

    def _relative_window(self, today):
        past = self._one_each("past_days", 0, 0, int)
        ahead = self._one_each("forecast_days", 0, self._default_forecast_days, int)
        if not 0 <= ahead <= 16:
            # The service echoes its maximum, not the value given.
            raise Refusal("Forecast days is invalid. Allowed range 0 to 16. Given 16.")
        if not 0 <= past <= self._most_past_days:
            raise Refusal(f"Past days is invalid. Allowed range 0 to {self._most_past_days}. Given {past}.")
        return today - timedelta(past), past + ahead

    def _dated_window(self, index):
        if len(self._list("start_date")) != len(self._list("end_date")):
            raise Refusal("Parameter 'start_date' and 'end_date' must have the same number of elements")
        if not self._list("start_date"):
            return None
        start, end = (self._one_each(name, index, None, _date) for name in ("start_date", "end_date"))
        if end < start:
            raise Refusal("End-date must be larger or equals than start-date")
        for name in ("past_days", "forecast_days"):
            if any(self._list(name, int)):
                raise Refusal(f"Parameter '{name}' is mutually exclusive with 'start_date' and 'end_date'")
        for name, day in (("start_date", start), ("end_date", end)):
            if not self._earliest <= day <= self._latest:
                allowed = f"from {self._earliest} to {self._latest}"
                raise Refusal(f"Parameter '{name}' is out of allowed range {allowed}")
        return start, (end - start).days + 1


def _look_up(text, known, type_name):
    if text not in known:
        raise Refusal(f"Data corrupted at path ''. Cannot initialize {type_name} from invalid String value {text}.")
    return known[text]


def _date(text):
    with suppress(ValueError):
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            return date.fromisoformat(text)
    raise Refusal("Invalid date format. Make sure to use 'YYYY-MM-DD'")


def _grid_cell(degrees):
    return round(degrees * 50) / 50


def _zone_at(place):
    for zone, (latitude, longitude) in ZONES.items():
        if abs(place.latitude - latitude) < 2 and abs(place.longitude - longitude) < 2:
            return zone
    return f"Etc/GMT{-round(place.longitude / 15):+d}"
