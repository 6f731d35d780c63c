"""`ollama-deploy tunnel`: a host's Ollama on a local port."""

import os
import signal
import socket
import sys
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from ollama_deploy.errors import BadInputError, DeployError

if TYPE_CHECKING:
    from ollama_deploy.ssh.tunnel.inventory import InventoryHost

_SSH_CONNECTIONS = ("ssh", "smart", "paramiko", "paramiko_ssh")


def tunnel(
    host: Annotated[str, typer.Argument(metavar="HOST", help="The host's name in the inventory.")],
    inventory: Annotated[
        list[str],
        typer.Option("--inventory", "-i", metavar="INVENTORY", help="As for ansible-playbook."),
    ],
    extra_vars: Annotated[
        list[str] | None,
        typer.Option("--extra-vars", "-e", metavar="KEY=VALUE", help="Override a variable."),
    ] = None,
    local_port: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=65535, help="Default: 11434, or the next free port."),
    ] = None,
    ask_vault_pass: Annotated[
        bool, typer.Option("--ask-vault-pass", help="Ask for the vault's password.")
    ] = False,
    vault_password_file: Annotated[
        str | None, typer.Option(metavar="FILE", help="Read the vault's password from a file.")
    ] = None,
) -> None:
    """Reach a host's Ollama from this machine, through SSH."""
    # Imported here, so that the other commands start quickly.
    from ollama_deploy.ssh.errors import NeedsSshError
    from ollama_deploy.ssh.tunnel.inventory import find_host
    from ollama_deploy.ssh.tunnel.listener import USUAL_PORTS, listen

    options = [_extra_vars_option(text) for text in extra_vars or ()]
    options += ["--ask-vault-pass"] if ask_vault_pass else []
    options += [f"--vault-password-file={vault_password_file}"] if vault_password_file else []
    target = find_host(host, inventory, options)
    _require_ssh(target)
    with listen([local_port] if local_port else USUAL_PORTS) as listener:
        port = listener.getsockname()[1]
        if not local_port and port != USUAL_PORTS[0]:
            _report(f"Port {USUAL_PORTS[0]} is in use on this machine, so the tunnel takes {port}.")
        try:
            _forward(target, listener)
        except NeedsSshError as error:
            command = target.login.forward_command(target.bind, port)
            raise DeployError(f"{error}\nThe same tunnel with ssh:\n  {command}") from None


def _extra_vars_option(text: str) -> str:
    """Ansible would blame the inventory for a missing file, and take a bare word in silence."""
    if text.startswith("@") and not os.path.exists(os.path.expanduser(text[1:])):
        raise BadInputError(f"-e '{text}' names no file. Correct the path.")
    if "=" not in text and not text.startswith(("@", "{")):
        raise BadInputError(f"-e '{text}' sets nothing. Write KEY=VALUE, JSON or @FILE.")
    return f"--extra-vars={text}"


def _require_ssh(target: "InventoryHost") -> None:
    login = target.login
    if login.is_local:
        raise BadInputError(
            f"{login.name} is this machine, so it needs no tunnel. Use {target.bind.url}."
        )
    if login.connection not in _SSH_CONNECTIONS:
        raise BadInputError(
            f"{login.name} has ansible_connection '{login.connection}', and a tunnel needs SSH. "
            "If the host runs sshd, add -e ansible_connection=ssh."
        )


def _forward(target: "InventoryHost", listener: socket.socket) -> None:
    from ollama_deploy.ssh.tunnel.forwarder import Forwarder
    from ollama_deploy.ssh.tunnel.ssh_config import resolve

    config, remote = resolve(target.login), target.bind.from_host
    url = "http://{}:{}".format(*listener.getsockname())
    with closing(Forwarder(config, remote, _report)) as forwarder, suppress(KeyboardInterrupt):
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, signal.default_int_handler)
        forwarder.probe()
        print(
            f"The tunnel to {target.login.name} ({config}) is open. Ctrl-C closes it.",
            f"  Ollama API:  {url}",
            f"  OpenAI API:  {url}/v1",
            sep="\n",
            flush=True,
        )
        forwarder.serve(listener)


def _report(message: str) -> None:
    sys.stderr.write(f"{message}\n")  # One write, since several threads report.
