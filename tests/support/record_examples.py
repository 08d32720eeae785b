"""Rewrite tests/recordings/ from the Open-Meteo stand-in. Run it with `make recordings`."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from support.certificates import Certificates
from support.open_meteo import OpenMeteo
from support.project import REPOSITORY, ScratchProject, ambient_variables
from support.proxy import Proxy

RECORDINGS = "tests/recordings"
NOTE = "The numbers in the example's recordings are made up. They are not real weather."
NOTICE = """\
# Recordings

**The numbers in the example's recordings and expected tables are made up.** They come from a stand-in for
Open-Meteo in OndatraSQL's test suite, and are not real weather. To replace them with real responses, run
`ondatrasql run --record` and then `ondatrasql test --update`.
"""


def main():
    for name in ambient_variables():
        del os.environ[name]
    with tempfile.TemporaryDirectory() as scratch, Proxy(Certificates(Path(scratch))) as proxy:
        # A copy, so that made-up numbers reach neither the checkout's database nor its exports.
        project = ScratchProject(Path(scratch) / "project")
        project.copy_example()
        shutil.rmtree(project.path / RECORDINGS, ignore_errors=True)
        _run_or_exit(project, "run", "--record", env=OpenMeteo(proxy).env)
        for recording in (project.path / RECORDINGS).glob("*.json"):
            noted = {"format": None, "note": NOTE} | json.loads(recording.read_bytes())
            recording.write_text(json.dumps(noted, ensure_ascii=False, indent=2) + "\n", encoding="utf-8")
        _run_or_exit(project, "test", "--update", env=proxy.env)
        project.write(f"{RECORDINGS}/README.md", NOTICE)
        shutil.rmtree(REPOSITORY / RECORDINGS, ignore_errors=True)
        shutil.copytree(project.path / RECORDINGS, REPOSITORY / RECORDINGS)
    print(f"Wrote {RECORDINGS}/. Its numbers are made up.")


def _run_or_exit(project, *args, env):
    result = project.cli(*args, env=env)
    print(result.output, end="")
    if result.code:
        sys.exit(f"`ondatrasql {' '.join(args)}` failed, so {RECORDINGS}/ is unchanged.")


if __name__ == "__main__":
    main()
