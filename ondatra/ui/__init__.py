"""The web page: a view of `Project`, served to this machine alone.

A request passes `guards`, is answered by `api`, and leaves through `secrecy`. None keeps the database
open, and a run has a process of its own (`activity`). The page itself is in static/.
"""
