"""Start Python, open the database, run the given SQL and close: the least that a change can cost."""

import sys

import duckdb
import jobs

with duckdb.connect(jobs.DATABASE, config=jobs.NO_DOWNLOADS) as database:
    database.execute(sys.argv[1])
