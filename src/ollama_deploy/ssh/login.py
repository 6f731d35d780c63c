"""How Ansible logs in to a host, as a command line for `ssh`."""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from ollama_deploy.errors import BadInputError
from ollama_deploy.inventory.bind import DEFAULT_PORT, Bind

_SSH_CONNECTIONS = ("ssh", "smart", "paramiko", "paramiko_ssh")
_SETS_USER = re.compile(r"-l|(-o\s*)?(?i:user)\b")
_SHARES_CONNECTION = re.compile(r"-o\s*(?i:control(master|path|persist))\b")
_SETTINGS = ("ExitOnForwardFailure=yes", "ServerAliveInterval=15")


@dataclass(frozen=True)
class Login:
    """What Ansible leaves unset is None, for the SSH configuration to decide."""

    name: str  # in the inventory
    connection: str = "ssh"
    # The rest are options of Ansible's ssh plugin, by its names. None of them is a secret.
    host: str | None = None
    port: int | None = None
    remote_user: str | None = None
    private_key_file: str | None = None
    ssh_executable: str | None = None
    ssh_args: str | None = None
    ssh_common_args: str | None = None
    ssh_extra_args: str | None = None

    @property
    def is_local(self) -> bool:
        return self.connection.rpartition(".")[2] == "local"

    @property
    def is_ssh(self) -> bool:
        return self.connection.rpartition(".")[2] in _SSH_CONNECTIONS

    def command(self) -> list[str]:
        """In Ansible's order, since ssh keeps the first value that it is given for a setting."""
        command = [self.ssh_executable or "ssh", *self._words("ssh_args")]
        if self.port is not None:
            if not 0 < self.port < 65536:
                raise BadInputError(f"ansible_port is {self.port}. Give a port from 1 to 65535.")
            command += ["-p", str(self.port)]
        if self.private_key_file:
            command += ["-i", os.path.expanduser(self.private_key_file)]
        last = [*self._words("ssh_common_args"), *self._words("ssh_extra_args")]
        user, host = self.remote_user, self.host or self.name
        if user and any(map(_SETS_USER.match, last)):
            command += ["-l", user]  # The user in the destination comes too late to win.
        destination = f"{user}@{host}" if user else host
        return [*command, *last, *(["--"] if destination.startswith("-") else []), destination]

    def _words(self, option: str) -> list[str]:
        """Without connection sharing, through which `ssh -N` would slip into the background."""
        try:
            words = shlex.split(getattr(self, option) or "")
        except ValueError as error:
            raise BadInputError(f"ansible_{option}: {error}. Write it as for a shell.") from None
        kept: list[str] = []
        for word in words:
            if kept[-1:] == ["-o"] and _SHARES_CONNECTION.match(f"-o{word}"):
                kept.pop()
            elif not _SHARES_CONNECTION.match(word):
                kept.append(word)
        return kept


def option_names() -> list[str]:
    """The options to ask Ansible for."""
    return [field.name for field in fields(Login) if field.name not in ("name", "connection")]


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
