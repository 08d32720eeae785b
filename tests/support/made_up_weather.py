"""Made-up but plausible weather: a pure function of the place and the hour.

Daily figures are derived from the hourly ones, so the two agree in any time zone.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import blake2b
from statistics import fmean
from typing import NamedTuple


@dataclass(frozen=True)
class Place:
    """Each `hour` counts from the Unix epoch."""

    latitude: float
    longitude: float

    @property
    def elevation(self):
        return round(120 * self._noise("elevation", 0))

    def temperature(self, hour):
        summer = math.cos(2 * math.pi * (hour / 24 - 200) / 365.2425)
        afternoon = math.cos(2 * math.pi * (hour + self.longitude / 15 - 15) / 24)
        climate = 27 - 0.0058 * self.latitude**2 + 0.18 * self.latitude * summer
        return climate + 3.5 * afternoon + 10 * (self._drift("warmth", hour / 30) - 0.5)

    def humidity(self, hour):
        return 50 + 48 * self._drift("damp", hour / 9)

    def precipitation(self, hour):
        return round(max(0.0, self._drift("damp", hour / 9) - 0.78) * 6, 1)

    def wind_speed(self, hour):
        return 3 + 24 * self._drift("wind", hour / 12)

    def weather_code(self, hour):
        return 61 if self.precipitation(hour) else int(4 * self._drift("damp", hour / 9))

    def _noise(self, quantity, step):
        seed = f"{quantity} {self.latitude:.2f} {self.longitude:.2f} {step}"
        return blake2b(seed.encode()).digest()[0] / 256

    def _drift(self, quantity, position):
        step, share = divmod(position, 1)
        return (1 - share) * self._noise(quantity, step) + share * self._noise(quantity, step + 1)


class Variable(NamedTuple):
    unit: str
    at: Callable
    summarise: Callable = max

    def over(self, place, hours):
        return self.summarise([self.at(place, hour) for hour in hours])


HOURLY = {
    "temperature_2m": Variable("°C", Place.temperature),
    "relative_humidity_2m": Variable("%", Place.humidity),
    "precipitation": Variable("mm", Place.precipitation),
    "wind_speed_10m": Variable("km/h", Place.wind_speed),
    "weather_code": Variable("wmo code", Place.weather_code),
}
DAILY = {
    "temperature_2m_max": Variable("°C", Place.temperature, max),
    "temperature_2m_min": Variable("°C", Place.temperature, min),
    "temperature_2m_mean": Variable("°C", Place.temperature, fmean),
    "precipitation_sum": Variable("mm", Place.precipitation, sum),
    "wind_speed_10m_max": Variable("km/h", Place.wind_speed, max),
    "weather_code": Variable("wmo code", Place.weather_code, max),
}
