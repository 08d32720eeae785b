"""What the last commit of a `Refresh` removes, once every slice has been fetched again."""

from ondatra.warehouse.incoming import Incoming
from ondatra.warehouse.load import Refresh
from ondatra.warehouse.slices import in_span
from ondatra.warehouse.staged import Staged, declared_types


def leave_out_stale_columns(staged: Staged, refresh: Refresh) -> None:
    if fetched := refresh.columns.get(staged.table.output, set()) | staged.keys.keys():
        kept = fetched | declared_types(staged.table, staged.columns).keys()
        staged.columns = {name: type_ for name, type_ in staged.columns.items() if name in kept}


def delete_other_slices(incoming: Incoming, refresh: Refresh) -> int:
    assert incoming.slices
    inside = " OR ".join(in_span(incoming.slices.fields[0], "t", span) for span in refresh.spans)
    return incoming.sql.number(f"DELETE FROM {incoming.target} t WHERE ({inside}) IS NOT TRUE")
