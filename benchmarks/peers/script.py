"""What one would write without a framework: httpx, JSON lines and DuckDB's own inference. No checks."""

import sys
from concurrent.futures import ThreadPoolExecutor

import duckdb
import httpx
import jobs
import orjson

client = httpx.Client()
database = duckdb.connect(jobs.DATABASE, config=jobs.NO_DOWNLOADS)
database.execute("CREATE SCHEMA raw")


def get_json(url, params):
    return orjson.loads(client.get(url, params=params).raise_for_status().content)


def load(table, pages):
    with open(f"{table}.ndjson", "wb") as file:
        for rows in pages:
            file.write(b"\n".join(map(orjson.dumps, rows)) + b"\n")
    database.execute(f"CREATE TABLE raw.{table} AS FROM read_ndjson('{table}.ndjson')")


def load_forecasts(url, cities):
    with ThreadPoolExecutor(jobs.CONCURRENCY) as pool:
        bodies = pool.map(lambda latitude: get_json(url, jobs.forecast_params(latitude)), cities.values())
        for city, body in zip(cities, bodies, strict=True):
            load(city, [jobs.forecast_rows(body, city)])


def load_pages(url, job):
    load("items", jobs.pages(get_json, url, job))


jobs.dispatch(sys.argv[1:], load_forecasts, load_pages)
database.close()
