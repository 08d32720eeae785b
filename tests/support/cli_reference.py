"""Rewrite docs/cli.md from the commands' own help. Run it with `make docs`."""

import click

from ondatra.cli.group import ondatrasql
from support.project import REPOSITORY

PAGE = REPOSITORY / "docs/cli.md"
INTRODUCTION = """\
# Command line

This page is generated from `--help` by `make docs`.

Results go to stdout; progress and errors go to stderr. With `--json`, stdout holds only JSON lines, and an error is
a line with the key `error`. The options of `ondatrasql` itself may also follow any command.

| Exit code | Means |
|---|---|
| 0 | Success |
| 1 | A model, check, test or query failed |
| 2 | The command or the project is wrong, and nothing ran |
| 130, 143 | Stopped by Ctrl-C, or by SIGTERM |
"""


def reference():
    root = click.Context(ondatrasql, info_name="ondatrasql", terminal_width=100, **ondatrasql.context_settings)
    shared = {option.name for option in ondatrasql.params}
    sections = [INTRODUCTION, f"```text\n{root.get_help()}\n```\n"]
    for name, command in ondatrasql.commands.items():
        own = [parameter for parameter in command.params if parameter.name not in shared]
        brief = click.Command(name, params=own, help=command.help, add_help_option=False)
        sections.append(f"## {name}\n\n```text\n{click.Context(brief, root, name).get_help()}\n```\n")
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
