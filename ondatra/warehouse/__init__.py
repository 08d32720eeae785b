"""A batch or a SELECT -> a committed table. Never imports httpx.

`commit` is the only way in: schema, rows, checks, cursor, ledger and run record are one
transaction. After a failed statement DuckDB lets COMMIT succeed and rolls back, so no error
is ever caught inside it. The database file is never opened by other means: that drops its lock.
"""
