"""dlt tuned for speed: orjson, Arrow tables that bypass the normaliser, Parquet, and threads."""

# ruff: noqa: E402
import gc

import without_pandas  # noqa: F401

# A short batch job gains more from skipping collections, during imports too, than it loses in memory.
gc.disable()

import os
import sys

import dlt
import jobs
import orjson
import requests
from dlt_pipeline import pipeline

session = requests.Session()
session.mount("http://", requests.adapters.HTTPAdapter(pool_maxsize=jobs.CONCURRENCY))


def get(url, params):
    response = session.get(url, params=params)
    response.raise_for_status()
    return response.content


def get_json(url, params):
    return orjson.loads(get(url, params))


def load_forecasts(url, cities):
    # Plain rows: for tables this small, Arrow and Parquet cost more than they save.
    def forecast(city, latitude):
        yield jobs.forecast_rows(get_json(url, jobs.forecast_params(latitude)), city)

    os.environ["EXTRACT__WORKERS"] = os.environ["EXTRACT__MAX_PARALLEL_ITEMS"] = str(jobs.CONCURRENCY)
    resources = [
        dlt.resource(forecast(city, latitude), name=city, parallelized=len(cities) > 1)
        for city, latitude in cities.items()
    ]
    pipeline().run(resources, write_disposition="replace")


def load_pages(url, job):
    import pyarrow.json

    def get_arrow(url, params):
        body = pyarrow.json.read_json(pyarrow.BufferReader(get(url, params)))
        return {"data": body["data"].chunk(0).flatten(), "next_cursor": body["next_cursor"][0].as_py()}

    # Arrow's own parser is faster for flat rows, and slower for nested ones.
    pages = jobs.pages(get_arrow, url, job) if job == "flat" else map(pyarrow.array, jobs.pages(get_json, url, job))
    tables = (pyarrow.Table.from_struct_array(page) for page in pages)
    pipeline().run(tables, table_name="items", write_disposition="replace", loader_file_format="parquet")


jobs.dispatch(sys.argv[1:], load_forecasts, load_pages)
