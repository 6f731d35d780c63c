"""`ollama-deploy tunnel`: a host's Ollama on a local port."""

import errno
import os
import signal
import socket
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import asdict
from typing import Annotated

import typer

from ollama_deploy.cli.hosts import VariableOptions
from ollama_deploy.cli.options import option, with_groups
from ollama_deploy.errors import BadInputError, DeployError, NeedsSshError
from ollama_deploy.inventory.bind import DEFAULT_PORT, Bind
from ollama_deploy.ssh.endpoint import resolve
from ollama_deploy.ssh.login import Login, forward_command
from ollama_deploy.ssh.tunnel.inventory import find_host

USUAL_PORTS = range(DEFAULT_PORT, DEFAULT_PORT + 10)


@with_groups()
def tunnel(
    host: Annotated[str, typer.Argument(metavar="HOST", help="The host's name in the inventory.")],
    inventory: Annotated[
        list[str], option("INVENTORY", "As for ansible-playbook.", "--inventory", "-i")
    ],
    variables: VariableOptions,
    local_port: Annotated[
        int | None, option("N", "Default: 11434, or the next free port.", min=1, max=65535)
    ] = None,
) -> None:
    """Reach a host's Ollama from this machine, through SSH."""
    login, bind = find_host(host, inventory, variables.for_ansible())
    if login.is_local:
        raise BadInputError(f"{login.name} is this machine, so it needs no tunnel. Use {bind.url}.")
    if not login.is_ssh:
        raise BadInputError(
            f"{login.name} has ansible_connection '{login.connection}', and a tunnel needs SSH. "
            "If the host runs sshd, add -e ansible_connection=ssh."
        )
    with listen([local_port] if local_port else USUAL_PORTS) as listener:
        port = listener.getsockname()[1]
        if not local_port and port != USUAL_PORTS[0]:
            _report(f"Port {USUAL_PORTS[0]} is in use on this machine, so the tunnel takes {port}.")
        try:
            _forward(login, bind, listener)
        except NeedsSshError as error:
            command = forward_command(asdict(login), bind, port)
            raise DeployError(f"{error}\nThe same tunnel with ssh:\n  {command}") from None


def _forward(login: Login, bind: Bind, listener: socket.socket) -> None:
    # Imported here, so that the other commands start without paramiko.
    from ollama_deploy.ssh.tunnel.connection import SshConnection
    from ollama_deploy.ssh.tunnel.forwarder import Forwarder

    endpoint = resolve(login)
    url = "http://{}:{}".format(*listener.getsockname())
    with closing(SshConnection(endpoint)) as connection, suppress(KeyboardInterrupt):
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, signal.default_int_handler)
        forwarder = Forwarder(connection, bind.from_host, _report)
        print(
            f"The tunnel to {login.name} ({endpoint}) is open. Ctrl-C closes it.",
            f"  Ollama API:  {url}",
            f"  OpenAI API:  {url}/v1",
            sep="\n",
            flush=True,
        )
        forwarder.serve(listener)


def _report(message: str) -> None:
    sys.stderr.write(f"{message}\n")  # One write, since several threads report.


def listen(ports: Sequence[int]) -> socket.socket:
    """On the first of the ports that is free, and on loopback: Ollama has no authentication."""
    for port in ports:
        try:
            return socket.create_server(("127.0.0.1", port))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise DeployError(
                    f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. "
                    "Choose another with --local-port."
                ) from None
    taken = f"Ports {ports[0]} to {ports[-1]} are" if len(ports) > 1 else f"Port {ports[0]} is"
    raise DeployError(f"{taken} in use on this machine. Choose another with --local-port.")
