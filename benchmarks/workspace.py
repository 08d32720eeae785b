"""The directories that runs start from."""

import os
import shlex
import shutil
from pathlib import Path

import msgspec
import processes
from contenders import needs_peer_environment
from environments import NO_TELEMETRY
from workload import Command, Entry, Files, Setup


class Workspace:
    """One workload's directories: `NAME` to run in, and `NAME.start` to restore it from."""

    def __init__(self, root: Path, placeholders: dict[str, str]) -> None:
        self.root = root
        self.placeholders = placeholders
        self.prepared: set[str] = set()

    def fresh(self, setup: Setup) -> Path:
        # Always the same path, because caches such as dbt's are tied to it.
        directory, start = self.root / setup.name, self.root / f"{setup.name}.start"
        if setup.name not in self.prepared:
            self.prepare(setup, directory)
            directory.rename(start)
            self.prepared.add(setup.name)
        shutil.rmtree(directory, ignore_errors=True)
        shutil.copytree(start, directory)
        if (database := directory / setup.database).exists():
            # Otherwise the contender's first commit would wait for our copy to reach the disk.
            with database.open("r+b") as file:
                os.fsync(file)
        return directory

    def prepare(self, setup: Setup, directory: Path) -> None:
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        self.write(setup.seed_files, directory)
        for command in setup.seed_commands:
            processes.seconds(self.command(command), directory)
        for name in setup.seed_files.keys() - setup.files.keys():
            (directory / name).unlink()
        self.write(dict(setup.files.items() - setup.seed_files.items()), directory)

    def write(self, files: Files, directory: Path) -> None:
        for name, content in files.items():
            path = directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                path.write_text(self.fill(content))
            else:
                path.write_bytes(msgspec.json.Encoder().encode_lines(content.rows()))

    def shell_line(self, entry: Entry) -> str:
        """Make the directory ready, and say how to run the entry in it by hand."""
        variables = NO_TELEMETRY.items() if needs_peer_environment(entry) else ()
        words = [*(f"{name}={value}" for name, value in variables), *self.command(entry.command)]
        return f"cd {shlex.quote(str(self.fresh(entry.setup)))} && {shlex.join(words)}"

    def command(self, command: Command) -> Command:
        return tuple(map(self.fill, command))

    def fill(self, text: str) -> str:
        for placeholder, value in self.placeholders.items():
            text = text.replace(placeholder, value)
        return text
