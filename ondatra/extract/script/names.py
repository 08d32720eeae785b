"""The names that every script has, apart from the sandbox so that `check` need not load an HTTP client."""

import starlark

from ondatra.extract.script import modules

# Those of ours. Each is `<name>_` in the prelude.
GLOBAL_NAMES = (
    *("abort", "connection", "env", "fail", "format", "http", "json", "print", "query", "repr", "round", "sleep"),
    *("str", "sum", *modules.FUNCTIONS),
)

_EXTENSIONS = starlark.LibraryExtension
SCRIPT_BUILTINS = starlark.Globals.extended_by([_EXTENSIONS.StructType, _EXTENSIONS.Map, _EXTENSIONS.Filter])
