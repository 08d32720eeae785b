"""dlt as its tutorial uses it: its REST client, rows as dicts, the default normaliser and loader."""

import os
import sys

import without_pandas  # noqa: F401

# isort: split
import dlt
import jobs
from dlt.sources.helpers import requests
from dlt.sources.helpers.rest_client import RESTClient
from dlt.sources.helpers.rest_client.paginators import JSONResponseCursorPaginator
from dlt_pipeline import pipeline


def load_forecasts(url, cities):
    def forecast(city, latitude):
        yield jobs.forecast_rows(requests.get(url, params=jobs.forecast_params(latitude)).json(), city)

    os.environ["EXTRACT__WORKERS"] = os.environ["EXTRACT__MAX_PARALLEL_ITEMS"] = str(jobs.CONCURRENCY)
    resources = [
        dlt.resource(forecast(city, latitude), name=city, parallelized=len(cities) > 1)
        for city, latitude in cities.items()
    ]
    pipeline().run(resources, write_disposition="replace")


def load_pages(url, job):
    def items():
        paginator = JSONResponseCursorPaginator(cursor_path="next_cursor", cursor_param="cursor")
        for page in RESTClient(url).paginate(url, paginator=paginator, data_selector="data"):
            yield [jobs.reshape(row) for row in page] if job == "reshape" else page

    pipeline().run(items(), table_name="items", write_disposition="replace")


jobs.dispatch(sys.argv[1:], load_forecasts, load_pages)
