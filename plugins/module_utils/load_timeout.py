"""Name the setting behind a load that timed out, which Ollama's own error does not."""

from collections.abc import Iterator
from contextlib import contextmanager

from .api import ApiError


@contextmanager
def naming_load_timeout(name: str) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if "timed out" not in str(error):
            raise
        raise ApiError(
            f"{name} did not load in time: {error}. Raise OLLAMA_LOAD_TIMEOUT in "
            "ollama_environment, and check the speed of the store's disk."
        ) from error
