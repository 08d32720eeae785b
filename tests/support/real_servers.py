"""Servers that this project did not write, each started as a process on a free loopback port."""

import csv
import re
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from importlib.metadata import distribution


@dataclass
class Httpbin:
    url: str


@dataclass
class Datasette:
    url: str
    airports: list = field(repr=False)  # the table's rows as dicts, in the order served

    @property
    def airports_url(self):
        return f"{self.url}/public/airports.json"


@contextmanager
def running_httpbin(folder):
    with _running("httpbin.core", "--host", "127.0.0.1", "--port", "0", folder=folder) as url:
        yield Httpbin(url)


@contextmanager
def running_datasette(folder):
    airports = _read_airports()
    with closing(sqlite3.connect(folder / "public.db")) as database, database:
        database.execute(
            "CREATE TABLE airports (iata TEXT PRIMARY KEY, name TEXT, city TEXT, state TEXT, country TEXT,"
            " latitude REAL, longitude REAL)"
        )
        database.executemany(
            "INSERT INTO airports VALUES (:iata, :name, :city, :state, :country, :latitude, :longitude)",
            airports,
        )
    arguments = ["--immutable", "public.db", "--host", "127.0.0.1", "--port", "0"]
    # Facet suggestions cost a query per column, and a busy machine can pass the default time limit.
    settings = ["--setting", "suggest_facets", "off", "--setting", "sql_time_limit_ms", "30000"]
    with _running("datasette", "serve", *arguments, *settings, folder=folder) as url:
        yield Datasette(url, airports)


def _read_airports():
    """US airports, compiled by OurAirports (https://ourairports.com/data/, public domain).

    The file ships in vega_datasets, which is not imported because that would import pandas.
    """
    file = distribution("vega_datasets").locate_file("vega_datasets/_data/airports.csv")
    with open(file, newline="", encoding="utf-8") as lines:
        rows = sorted(csv.DictReader(lines), key=lambda row: row["iata"])
    return [row | {name: float(row[name]) for name in ("latitude", "longitude")} for row in rows]


@contextmanager
def _running(module, *arguments, folder):
    log = folder / "server.log"
    with log.open("wb") as output:
        process = subprocess.Popen([sys.executable, "-m", module, *arguments], cwd=folder, stdout=output, stderr=output)
    try:
        yield _announced_url(process, log)
    finally:
        process.kill()
        process.wait()


def _announced_url(process, log):
    deadline = time.monotonic() + 60
    while process.poll() is None and time.monotonic() < deadline:
        if match := re.search(r"unning on (http://127\.0\.0\.1:\d+)\D", log.read_text(errors="replace")):
            return match[1]
        time.sleep(0.02)
    raise RuntimeError(f"{process.args} did not start:\n{log.read_text(errors='replace')}")
