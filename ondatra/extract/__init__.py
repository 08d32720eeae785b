"""One Task -> rows as JSON lines, inside a worker process. Never imports duckdb.

A task knows nothing but its `Setup` and its channel: it has no project files, no database and
no disk, so it runs the same on another machine.
"""
