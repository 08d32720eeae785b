"""Many independent cases in one project, which costs one run."""

from collections import defaultdict

import pytest

from ondatra import OndatraError

from .project import ScratchProject, ambient_variables


def project_of(folder, files):
    project = ScratchProject(folder)
    for name, content in files.items():
        project.write(name, content)
    return project


def results_of(project, env=None):
    """Run every model: each one's result, by its name."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ambient_variables():
            patch.delenv(name)
        for name, value in (env or {}).items():
            patch.setenv(name, value)
        return {result.model: result for result in project.api.run()}


def problems_of(project):
    """The text of all that a run is refused for, by the file that it is placed in."""
    with pytest.raises(OndatraError) as refusal:
        project.api.run()
    texts = defaultdict(str)
    for problem in getattr(refusal.value, "problems", [refusal.value]):
        texts[problem.file] += f"{problem}\n"
    return texts


def error_text(result):
    assert result.status == "failed", result
    return str(OndatraError.from_dict(result.error))


def printed(result):
    assert result.error is None, error_text(result)
    return "\n".join(result.output)


def assert_says(text, *parts):
    __tracebackhide__ = True
    assert [part for part in parts if part not in text] == [], text
