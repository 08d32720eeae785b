"""The project's database file: opening it, and its one writer."""

import re
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import duckdb

from ondatra.catalog.macros import Macro
from ondatra.errors import OndatraError, StoppedError
from ondatra.sqltext import literal, quote
from ondatra.warehouse.locking import Waiter, run_lock, sole_user_in_process
from ondatra.warehouse.state import State
from ondatra.warehouse.transaction import Transaction, explain

# Not the file's own name: a file named like a schema would make every table ambiguous.
_ALIAS = "_ondatra_db"
# DuckDB 1.1 opens this format, and small blocks keep many small tables small.
_NEW_FILE = "STORAGE_VERSION 'v1.0.0', BLOCK_SIZE 16384"


class Database:
    def __init__(self, instance: duckdb.DuckDBPyConnection, folder: Path, *, writable: bool) -> None:
        # For spools and locks: this database's own corner of .ondatra.
        self.folder = folder
        self._instance = instance
        self._writer = self.connect()
        self._readers: set[duckdb.DuckDBPyConnection] = set()
        # Held from BEGIN until `state` has caught up with the commit.
        self.writing = threading.RLock()
        self._is_stopped = False
        self._stored_macros: set[str] = set()
        self.state = State(Transaction(self._writer), writable=writable)

    def connect(self) -> duckdb.DuckDBPyConnection:
        connection = self._instance.cursor()
        connection.execute(f"USE {_ALIAS}")
        return connection

    @contextmanager
    def transaction(self, *, keep: bool = True) -> Iterator[Transaction]:
        with self.writing:
            if self._is_stopped:
                raise StoppedError
            self._writer.execute("BEGIN")
            try:
                yield Transaction(self._writer)
                self._writer.execute("COMMIT" if keep else "ROLLBACK")
            except BaseException:
                # A failed COMMIT has already rolled back.
                with suppress(duckdb.Error):
                    self._writer.execute("ROLLBACK")
                raise

    @contextmanager
    def reading(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """A connection of its own that sees only what is committed, and cannot write."""
        with self.connect() as connection:
            self._readers.add(connection)
            try:
                if self._is_stopped:
                    raise StoppedError
                connection.execute("BEGIN TRANSACTION READ ONLY")
                yield connection
            finally:
                self._readers.discard(connection)

    def store_macros(self, macros: Iterable[Macro]) -> None:
        """Not all at the start, since DuckDB refuses a macro whose tables do not exist yet."""
        for macro in macros:
            if macro.name not in self._stored_macros:
                try:
                    with self.transaction() as transaction:
                        transaction.run(f"CREATE OR REPLACE MACRO {macro.definition}")
                except duckdb.Error as error:
                    raise explain(error).at(macro.file, macro.line) from None
                self._stored_macros.add(macro.name)

    def stop(self) -> None:
        """End whatever runs, and let nothing new begin."""
        self._is_stopped = True
        while self._readers or not self.writing.acquire(timeout=0.01):
            for connection in (self._writer, *tuple(self._readers)):
                with suppress(duckdb.Error):
                    connection.interrupt()
        self.writing.release()


@contextmanager
def open_database(
    instance: duckdb.DuckDBPyConnection,
    root: Path,
    path: Path,
    *,
    writable: bool,
    timeout: float,
    say: Callable[[str], None],
) -> Iterator[Database]:
    """Opened for reading, a file that does not exist yet is an empty database, and stays uncreated."""
    path = path.resolve()
    folder = root / ".ondatra" / f"db-{zlib.crc32(bytes(path)):08x}"
    waiter = Waiter(path, timeout, say)
    with ExitStack() as stack:
        try:
            stack.enter_context(sole_user_in_process(path, waiter))
            if writable:
                make_private_folder(folder)
                path.parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(run_lock(folder, waiter))
                instance.execute(f"SET GLOBAL temp_directory = {literal(str(folder / 'spill'))}")
            instance.execute(f"SET GLOBAL TimeZone = 'UTC'; SET GLOBAL file_search_path = {literal(str(root))}")
            is_on_disk = writable or path.exists()
            _attach(instance, path if is_on_disk else None, folder, writable, waiter)
            stack.callback(_detach, instance, writable, say)
            database = Database(instance, folder, writable=writable or not is_on_disk)
        except (OSError, duckdb.Error) as error:
            hint = "check that it is a DuckDB file, that you may write to its folder and .ondatra, and the free space"
            raise OndatraError(f"cannot open {path}: {error}", hint) from None
        stack.callback(database.stop)
        yield database


def make_private_folder(folder: Path) -> None:
    """A folder in .ondatra, which holds tokens and raw rows: closed to others, and ignored by git."""
    if not folder.parent.exists():
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        (folder.parent / ".gitignore").write_text("*\n")
    folder.mkdir(mode=0o700, exist_ok=True)


def _attach(
    instance: duckdb.DuckDBPyConnection, path: Path | None, folder: Path, writable: bool, waiter: Waiter
) -> None:
    # A crash while the file is being made leaves one that DuckDB will never open.
    making = folder / "making"
    if writable and path and (making.exists() or not path.exists()):
        making.touch()
        if path.exists() and path.stat().st_size < 3 * 4096:
            path.unlink()
    options = "" if path is None else ", READ_ONLY" if not writable else "" if path.exists() else f", {_NEW_FILE}"
    while True:
        try:
            instance.execute(f"ATTACH {literal(str(path or ':memory:'))} AS {quote(_ALIAS)} (TYPE duckdb{options})")
            break
        except duckdb.IOException as error:
            holder = re.search(r"(?:held in|already open in\s+)\s*(.*?\(PID \d+\))", str(error), re.DOTALL)
            if not holder and "lock" not in str(error).split():
                raise
            waiter.wait_for(holder[1] if holder else "another process")
    if writable:
        making.unlink(missing_ok=True)


def _detach(instance: duckdb.DuckDBPyConnection, writable: bool, say: Callable[[str], None]) -> None:
    try:
        if writable:
            # Closing would hide a failure here.
            instance.execute(f"CHECKPOINT {_ALIAS}")
    except duckdb.Error as error:
        say(f"commits are safe in the .wal file beside the database, but could not be merged into it: {error}")
    with suppress(duckdb.Error):
        instance.execute(f"DETACH {_ALIAS}")
