"""The two Python environments: ours, and the peers', which is built on demand."""

import compileall
import os
import subprocess
import sys
import venv
from pathlib import Path

BENCHMARKS = Path(__file__).resolve().parent
ROOT = BENCHMARKS.parent
OUR_BIN = Path(sys.executable).parent
PEER_ENVIRONMENT = ROOT / ".venv-bench"
PEER_BIN = PEER_ENVIRONMENT / "bin"

NO_TELEMETRY = {
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
}
INHERITED = ("PATH", "HOME", "LANG", "LC_ALL", "TMPDIR", "LD_LIBRARY_PATH")


def variables() -> dict[str, str]:
    """Only a few are inherited, so that no proxy or setting of the caller's changes a run."""
    return {name: os.environ[name] for name in INHERITED if name in os.environ} | NO_TELEMETRY


def install_peers() -> None:
    requirements = BENCHMARKS / "requirements.txt"
    installed = PEER_ENVIRONMENT / requirements.name
    if installed.exists() and installed.read_text() == requirements.read_text():
        return
    print(f"Installing the peers into {PEER_ENVIRONMENT.name}", file=sys.stderr)
    venv.create(PEER_ENVIRONMENT, with_pip=True, symlinks=True)
    subprocess.run([PEER_BIN / "python", "-m", "pip", "install", "-q", "-r", requirements], check=True)
    installed.write_text(requirements.read_text())


def compile_bytecode() -> None:
    """pip has compiled what it installed. This does the same for what runs from the checkout."""
    for directory in (ROOT / "ondatra", BENCHMARKS / "peers"):
        compileall.compile_dir(directory, quiet=1)
