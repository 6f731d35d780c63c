"""The local end of the tunnel."""

import errno
import os
import socket
from collections.abc import Sequence

from ollama_deploy.errors import DeployError
from ollama_deploy.inventory.bind import DEFAULT_PORT

LOOPBACK = "127.0.0.1"
USUAL_PORTS = range(DEFAULT_PORT, DEFAULT_PORT + 10)


def listen(ports: Sequence[int]) -> socket.socket:
    """On the first of the ports that is free, and on loopback: Ollama has no authentication."""
    for port in ports:
        try:
            return socket.create_server((LOOPBACK, port))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise DeployError(
                    f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. "
                    "Choose another with --local-port."
                ) from None
    taken = f"Ports {ports[0]} to {ports[-1]} are" if len(ports) > 1 else f"Port {ports[0]} is"
    raise DeployError(f"{taken} in use on this machine. Choose another with --local-port.")
