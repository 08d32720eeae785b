"""Interloper tuned for speed: orjson, and data frames, which it checks by column instead of by row."""

# ruff: noqa: E402
import gc

# A short batch job gains more from skipping collections, during imports too, than it loses in memory.
gc.disable()

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import duckdb
import interloper
import jobs
import orjson
import pandas
import pyarrow
from interloper_duckdb import DuckDBConnection, DuckDBDestination

connection = DuckDBConnection(database=jobs.DATABASE)
# Its own client passes TimeZone when it connects, which makes DuckDB try to download an extension.
vars(connection)["client"] = duckdb.connect(jobs.DATABASE, config=jobs.NO_DOWNLOADS)
client = interloper.RESTClient("")
destination = DuckDBDestination(connection=connection, default_dataset="raw")


def get_json(url, params):
    return orjson.loads(client.get(url, params=params).raise_for_status().content)


def asset(name, fetch_frame):
    @interloper.asset(key=name)
    def frame():
        return fetch_frame()

    return frame(destinations=[destination])


async def materialize(assets):
    # asyncio's default pool has only a few more threads than cores, whatever max_workers says.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(jobs.CONCURRENCY))
    await interloper.AsyncRunner(max_workers=jobs.CONCURRENCY, reraise=True).run(interloper.DAG(*assets))


def load_forecasts(url, cities):
    def forecast(city, latitude):
        return pandas.DataFrame(jobs.forecast_rows(get_json(url, jobs.forecast_params(latitude)), city))

    asyncio.run(materialize([asset(city, partial(forecast, city, cities[city])) for city in cities]))


def load_pages(url, job):
    def items():
        pages = jobs.pages(get_json, url, job)
        # Going through Arrow is faster for flat rows, and slower for nested ones.
        if job == "nested":
            return pandas.DataFrame([row for rows in pages for row in rows])
        tables = (pyarrow.Table.from_struct_array(pyarrow.array(rows)) for rows in pages)
        return pyarrow.concat_tables(tables).to_pandas()

    asyncio.run(materialize([asset("items", items)]))


jobs.dispatch(sys.argv[1:], load_forecasts, load_pages)
