"""One HTTP client for scripts and `rest`: retries, redirects, credentials, limits, record and replay.

From the outside in: `session` (a call, recorded or retried), `route` (its redirects, and where
credentials may go), `auth` (how they are given), `wire` (one request, under a permit, on one socket).
"""

import sys

# httpx imports its own command line if it can, and with it click, rich and pygments: a third of its start.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
