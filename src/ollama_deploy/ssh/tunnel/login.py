"""How the inventory logs in to a host, as arguments for `ssh`."""

import os
import re
import shlex
from collections.abc import Mapping
from typing import Self

from ollama_deploy.errors import BadInputError
from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory.bind import DEFAULT_PORT, Bind
from ollama_deploy.inventory.values import parse_text

# Where a host has two spellings of a setting, Ansible takes the one that comes first here.
SPELLINGS = {
    "connection": ("ansible_connection",),
    "host": ("ansible_ssh_host", "ansible_host"),
    "port": ("ansible_ssh_port", "ansible_port"),
    "remote_user": ("ansible_ssh_user", "ansible_user"),
    "private_key_file": ("ansible_ssh_private_key_file", "ansible_private_key_file"),
    "ssh_args": ("ansible_ssh_args",),
    "ssh_common_args": ("ansible_ssh_common_args",),
    "ssh_extra_args": ("ansible_ssh_extra_args",),
}
CONNECTION_VARIABLES = tuple(name for names in SPELLINGS.values() for name in names)

_FORWARD_OPTIONS = ("-o", "ExitOnForwardFailure=yes", "-o", "ServerAliveInterval=15")
_SETS_USER = re.compile(r"-l|(-o\s*)?(?i:user)\b")
_SHARES_CONNECTION = re.compile(r"-o\s*(?i:control(master|path|persist))\b")


class Login(Frozen):
    """What the inventory leaves out is None, for the SSH configuration to decide."""

    name: str
    address: str
    connection: str = "ssh"
    port: int | None = None
    user: str | None = None
    key_file: str | None = None
    # ssh keeps the first value that it is given, so these go where Ansible puts them.
    first_options: tuple[str, ...] = ()
    last_options: tuple[str, ...] = ()

    @classmethod
    def from_variables(cls, host_name: str, variables: Mapping[str, object]) -> Self:
        given = {setting: _text(variables, names) for setting, names in SPELLINGS.items()}
        return cls(
            name=host_name,
            address=given["host"] or host_name,
            connection=(given["connection"] or "ssh").rpartition(".")[2],
            port=_port(given["port"]) if given["port"] else None,
            user=given["remote_user"] or None,
            key_file=os.path.expanduser(given["private_key_file"]) or None,
            first_options=_options(given, "ssh_args"),
            last_options=_options(given, "ssh_common_args") + _options(given, "ssh_extra_args"),
        )

    @property
    def is_local(self) -> bool:
        return self.connection == "local"

    def ssh_arguments(self) -> list[str]:
        """Options, then the destination."""
        arguments = list(self.first_options)
        if self.port:
            arguments += ["-p", str(self.port)]
        if self.key_file:
            arguments += ["-i", self.key_file]
        if self.user and any(map(_SETS_USER.match, self.last_options)):
            arguments += ["-l", self.user]  # The user in the destination comes too late to win.
        arguments += self.last_options
        destination = f"{self.user}@{self.address}" if self.user else self.address
        return [*arguments, *(["--"] if destination.startswith("-") else []), destination]

    def forward_command(self, remote: Bind, local_port: int = DEFAULT_PORT) -> str:
        """The tunnel as a line for a shell. `remote` is the address that the server binds.

        >>> Login(name="gpu", address="192.0.2.7", user="ubuntu").forward_command(Bind())[:34]
        'ssh -N -L 11434:127.0.0.1:11434 -o'
        """
        forward = f"{local_port}:{remote.from_host}"
        return shlex.join(["ssh", "-N", "-L", forward, *_FORWARD_OPTIONS, *self.ssh_arguments()])


def _text(variables: Mapping[str, object], names: tuple[str, ...]) -> str:
    for name in names:
        if (value := variables.get(name)) is not None:
            try:
                # YAML's block styles let options run over several lines.
                return parse_text(value.replace("\n", " ") if isinstance(value, str) else value)
            except BadInputError as error:
                raise BadInputError(f"{name}: {error}") from None
    return ""


def _port(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 65536):
        raise BadInputError(f"ansible_port is '{text}'. Give the SSH port, from 1 to 65535.")
    return int(text)


def _options(given: Mapping[str, str], setting: str) -> tuple[str, ...]:
    """Without connection sharing, through which `ssh -N` would slip into the background."""
    try:
        words = shlex.split(given[setting])
    except ValueError as error:
        raise BadInputError(f"ansible_{setting}: {error}. Write it as for a shell.") from None
    kept: list[str] = []
    for word in words:
        if kept[-1:] == ["-o"] and _SHARES_CONNECTION.match(f"-o{word}"):
            kept.pop()
        elif not _SHARES_CONNECTION.match(word):
            kept.append(word)
    return tuple(kept)
