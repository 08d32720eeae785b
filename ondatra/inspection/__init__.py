"""What a project holds and how it has run, as plain values for the terminal, the web page and Python.

Nothing here writes or sends a request. Settings are shown as written, with `${VAR}` unexpanded.
"""
