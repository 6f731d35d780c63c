"""The tunnel as a line for a shell, for those who use `ssh` itself."""

import shlex
from collections.abc import Mapping
from typing import Any

from ollama_deploy.inventory.bind import DEFAULT_PORT, Bind
from ollama_deploy.ssh.login import Login

_SETTINGS = ("ExitOnForwardFailure=yes", "ServerAliveInterval=15")


def forward_command(
    login: Mapping[str, Any], bind: Bind, local_port: int = DEFAULT_PORT
) -> str | None:
    """None for a connection that is not SSH. `bind` is the address that the server listens on.

    >>> forward_command({"name": "gpu", "host": "192.0.2.7"}, Bind())[:34]
    'ssh -N -L 11434:127.0.0.1:11434 -o'
    """
    parsed = Login(**login)
    if not parsed.is_ssh:
        return None
    program, *arguments = parsed.command()
    added = [word for setting in _SETTINGS if setting not in arguments for word in ("-o", setting)]
    return shlex.join([program, "-N", "-L", f"{local_port}:{bind.from_host}", *added, *arguments])
