"""The lab as pytest fixtures. Each imports it late, so that unit tests never load it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from tests.lab.host import Host
    from tests.lab.lab import Lab
    from tests.lab.server.server import Server


def _lab(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Lab]:
    from tests.lab.lab import Lab

    with Lab(tmp_path_factory.mktemp("lab"), zstd=True) as lab:
        yield lab


@pytest.fixture
def lab(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Lab]:
    """A lab with no hosts yet, and a server and controller cache that no other test shares."""
    yield from _lab(tmp_path_factory)


@pytest.fixture(scope="module")
def module_lab(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Lab]:
    """One lab for a whole test file, whose tests examine the same provisioned host."""
    yield from _lab(tmp_path_factory)


@pytest.fixture
def host(lab: Lab) -> Host:
    """A host with zstd, and nothing of Ollama."""
    return lab.start_host()


@pytest.fixture
def ollama_host(lab: Lab, host: Host) -> Host:
    """A host where Ollama was installed by hand and is running, with no models."""
    host.install_ollama(lab.server.install_script_url)
    return host


@pytest.fixture
def loopback_server() -> Iterator[Server]:
    """The registry and the mirror, for tests that need no host."""
    from tests.lab.lab import start_server

    server = start_server("127.0.0.1")
    yield server
    server.close()
