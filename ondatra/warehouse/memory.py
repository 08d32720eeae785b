"""How much memory DuckDB gets for a large commit. Left alone, it keeps every block that it reads or writes."""

from ondatra.settings.model import ACCUMULATING
from ondatra.sqltext import fold
from ondatra.warehouse.load import Load
from ondatra.warehouse.state import State

_LARGE_BATCH_MEGABYTES = 64
_LARGE_TABLE_ROWS = 1_000_000
_BASE_MEGABYTES = 96
_MOST_JOIN_MEGABYTES = 256


def megabytes_for(load: Load, state: State) -> int | None:
    """None for a small commit, and for a SELECT, whose needs cannot be known."""
    needs = []
    for table in load.model.tables:
        batch = load.batches.get(table.output)
        if not batch or not batch.rows:
            continue
        size = batch.path.stat().st_size // 2**20
        is_joined = table.settings.kind in ACCUMULATING and not load.rebuild
        joined_rows = state.rows_at_open.get(fold(table.name), 0) if is_joined else 0
        if size >= _LARGE_BATCH_MEGABYTES or joined_rows >= _LARGE_TABLE_ROWS:
            for_join = min(3 * size, _MOST_JOIN_MEGABYTES) if joined_rows else 0
            needs.append(_BASE_MEGABYTES + batch.shape.count_fields() + for_join)
    return max(needs, default=None)
