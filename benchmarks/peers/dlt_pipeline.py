"""The pipeline that both dlt programs load through, with all its state in the working directory."""

import os

import dlt
import jobs
from dlt.destinations.impl.duckdb.configuration import DuckDbCredentials


def pipeline():
    credentials = DuckDbCredentials(os.path.abspath(jobs.DATABASE), global_config=jobs.NO_DOWNLOADS)
    return dlt.pipeline(
        "bench",
        destination=dlt.destinations.duckdb(credentials),
        dataset_name="raw",
        pipelines_dir=os.path.abspath("pipelines"),
    )
