"""A network link of limited speed, which all the connections of one client share."""

import threading

#: A link saves up this much idle time, so that a sleep that ends late costs no speed.
BURST_SECONDS = 0.05


class Link:
    def __init__(self, bytes_per_second: float) -> None:
        self._bytes_per_second = bytes_per_second
        self._lock = threading.Lock()
        self._free_at = float("-inf")

    def reserve(self, size_bytes: int, now: float) -> float:
        """Queue some bytes behind those already reserved, and return the seconds to wait."""
        with self._lock:
            start = max(self._free_at, now - BURST_SECONDS)
            self._free_at = start + size_bytes / self._bytes_per_second
            return max(self._free_at - now, 0)
