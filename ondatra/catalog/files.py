"""Where a project's files are, and what they are called as tables."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from ondatra.errors import ProjectError

MODEL_SUFFIXES = {".yaml": "yaml", ".yml": "yaml", ".star": "star", ".sql": "sql"}


def find_root(start: Path) -> Path:
    start = start.resolve()
    for folder in (start, *start.parents):
        if (folder / "models").is_dir():
            return folder
    hint = "go to your project, name it with `--project DIR`, or start one with `ondatrasql init`"
    raise ProjectError(f"no `models` folder in {start} or above it", hint)


def read_text(root: Path, file: str) -> str:
    try:
        text = (root / file).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ProjectError("the file is not UTF-8 text", "save it as UTF-8", file=file, line=line) from None
    except OSError as error:
        raise ProjectError(f"cannot read the file: {error.strerror}", file=file) from None
    if "\0" in text:
        raise ProjectError("the file is not UTF-8 text", "save it as UTF-8", file=file, line=1)
    return text


def files_under(root: Path, folder: str, *suffixes: str) -> Iterator[str]:
    """Paths from the root, in order, without hidden files and editors' backups."""
    for parent, folders, names in os.walk(root / folder, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__")))
        prefix = Path(parent).relative_to(root).as_posix()
        for name in sorted(names):
            if not name.startswith((".", "#", "~")) and name.lower().endswith(suffixes):
                yield f"{prefix}/{name}"


def table_name(file: str) -> str:
    # macOS spells ö in a file name as two characters.
    _, *parts = unicodedata.normalize("NFC", file.rpartition(".")[0]).split("/")
    schema, *rest = parts if len(parts) > 1 else ["main", *parts]
    return f"{schema}.{'__'.join(rest)}"
