"""Waiting for something that another process does."""

import time


def until(condition, seconds=30, pause=0.01):
    """Returns the condition's first true result."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"it did not come about in {seconds} s"
        time.sleep(pause)
    return result
