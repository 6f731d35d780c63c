"""The settings that `ssh` would use for a login: its arguments, then its configuration files."""

import getpass
import os
import re
import socket
from collections import defaultdict
from pathlib import Path

from ollama_deploy.errors import BadInputError
from ollama_deploy.frozen import Frozen
from ollama_deploy.ssh.endpoint import require_filled_in
from ollama_deploy.ssh.errors import NeedsSshError
from ollama_deploy.ssh.tunnel import openssh
from ollama_deploy.ssh.tunnel.login import Login

_CONNECT_SECONDS = 15
_ALIVE_SECONDS = 10
# Ignoring any of these would take another route to the host, or trust a key that ssh would not.
_ONLY_SSH_FOLLOWS = (
    "ProxyJump",
    "ProxyCommand",
    "BindAddress",
    "BindInterface",
    "KnownHostsCommand",
    "RevokedHostKeys",
)


class SshConfig(Frozen):
    login: Login
    hostname: str
    port: int
    user: str
    identity_files: tuple[Path, ...]
    identities_only: bool
    agent_socket: str
    host_key_alias: str | None
    user_known_hosts: tuple[Path, ...]
    global_known_hosts: tuple[Path, ...]
    accept_new: bool
    hash_known_hosts: bool
    connect_seconds: int
    alive_seconds: int
    alive_count: int

    def __str__(self) -> str:
        return f"{self.user}@{self.hostname} port {self.port}"


def resolve(login: Login) -> SshConfig:
    printed = openssh.run("ssh", "-G", "-T", *login.ssh_arguments())
    lists: dict[str, list[str]] = defaultdict(list)
    for line in printed.stdout.splitlines():
        keyword, _, value = line.partition(" ")
        lists[keyword].append(value)
    found = {keyword: values[0] for keyword, values in lists.items() if values[0] != "none"}
    if printed.returncode or "hostname" not in found:
        raise BadInputError(
            f"ssh refuses the settings for {login.name}. Correct the inventory or the SSH "
            f"configuration.\n{printed.stderr.partition('usage:')[0].strip()}"
        )
    require_filled_in(login.name, found["hostname"], found["user"])
    for keyword in _ONLY_SSH_FOLLOWS:
        if keyword.lower() in found:
            raise NeedsSshError(f"{login.name} uses {keyword}, which this tunnel does not follow.")
    return SshConfig(
        login=login,
        hostname=found["hostname"],
        port=int(found["port"]),
        user=found["user"],
        identity_files=tuple(_expand(path, login, found) for path in lists["identityfile"]),
        identities_only=found["identitiesonly"] == "yes",
        agent_socket=_agent_socket(*lists["identityagent"]),
        host_key_alias=found.get("hostkeyalias"),
        user_known_hosts=_paths(found.get("userknownhostsfile", "")),
        global_known_hosts=_paths(found.get("globalknownhostsfile", "")),
        accept_new=found["stricthostkeychecking"] == "accept-new",
        hash_known_hosts=found["hashknownhosts"] == "yes",
        connect_seconds=int(found.get("connecttimeout", 0)) or _CONNECT_SECONDS,
        alive_seconds=int(found["serveraliveinterval"]) or _ALIVE_SECONDS,
        alive_count=int(found["serveralivecountmax"]) or 1,
    )


def _expand(path: str, login: Login, found: dict[str, str]) -> Path:
    """`ssh -G` prints IdentityFile as it was written."""
    tokens = {
        "%": "%",
        "d": os.path.expanduser("~"),
        "h": found["hostname"],
        "i": str(os.getuid()),
        "k": found.get("hostkeyalias", login.address),
        "L": socket.gethostname().partition(".")[0],
        "l": socket.gethostname(),
        "n": login.address,
        "p": found["port"],
        "r": found["user"],
        "u": getpass.getuser(),
    }
    path = re.sub(r"%(.)", lambda token: tokens.get(token[1], token[0]), path)
    return Path(os.path.expanduser(os.path.expandvars(path)))


def _agent_socket(setting: str = "SSH_AUTH_SOCK") -> str:
    if setting == "SSH_AUTH_SOCK" or setting.startswith("$"):
        return os.environ.get(setting.removeprefix("$"), "")
    return "" if setting == "none" else os.path.expanduser(setting)


def _paths(text: str) -> tuple[Path, ...]:
    """`ssh -G` joins paths with spaces and quotes none of them.

    >>> [str(path) for path in _paths("/my keys/hosts /etc/hosts2")]
    ['/my keys/hosts', '/etc/hosts2']
    """
    return tuple(Path(os.path.expanduser(path)) for path in re.split(r" (?=[/~])", text) if path)
