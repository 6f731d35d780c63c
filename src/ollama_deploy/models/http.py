"""httpx without its command line, which takes longer to import than all the rest of it."""

import sys

__all__ = ["httpx"]

# httpx treats that part as optional. Each host's lookup is a new process, and would pay again.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

import httpx  # noqa: E402
