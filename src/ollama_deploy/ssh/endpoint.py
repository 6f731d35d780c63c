"""The one reading of a host's connection: what `ssh -G` makes of Ansible's login.

ssh itself is asked, so that aliases and the SSH configuration count. It connects to nothing.
"""

import getpass
import os
import re
import socket
import subprocess
from collections.abc import Sequence
from pathlib import Path

from ollama_deploy.errors import BadInputError, DeployError
from ollama_deploy.ssh.login import Login

_MOST_HOPS = 10
_JUMP_HOST = re.compile(r"(?:(?P<user>.*)@)?\[?(?P<host>.*?)\]?(?::(?P<port>\d+))?")


class Endpoint:
    def __init__(self, command: Sequence[str], *, is_jump_host: bool = False) -> None:
        """`command` is the one that logs in to it."""
        self.command, self.is_jump_host = command, is_jump_host
        answer = run_openssh(command[0], "-G", "-T", *command[1:])
        self._printed = answer.stdout  # as lines of a keyword and a value
        if answer.returncode or not self["HostName"]:
            raise BadInputError(
                f"ssh refuses the settings for {command[-1]}. Correct the inventory or the SSH "
                f"configuration.\n{answer.stderr.partition('usage:')[0].strip()}"
            )

    def __str__(self) -> str:
        role = "the jump host " if self.is_jump_host else ""
        return f"{role}{self['User']}@{self['HostName']} port {self['Port']}"

    def __getitem__(self, keyword: str) -> str:
        """A setting by its name in ssh_config(5). Empty if it is unset or `none`."""
        return next((value for value in self.values(keyword) if value != "none"), "")

    def values(self, keyword: str) -> list[str]:
        return re.findall(rf"^{keyword} (.*)$", self._printed, re.MULTILINE | re.IGNORECASE)

    def paths(self, keyword: str) -> list[Path]:
        """`ssh -G` joins paths with spaces and quotes none of them."""
        paths = re.split(r" (?=[/~])", self[keyword])
        return [Path(os.path.expanduser(path)) for path in paths if path]

    @property
    def key_name(self) -> str:
        """The name under which known_hosts lists it."""
        host, port = self["HostName"], self["Port"]
        return self["HostKeyAlias"] or (host if port == "22" else f"[{host}]:{port}")

    def expand(self, text: str) -> str:
        """`ssh -G` leaves the % tokens in IdentityFile, ProxyCommand and ProxyJump as written."""
        as_typed = self.command[-1].rpartition("@")[2]
        tokens = {
            "%": "%",
            "d": os.path.expanduser("~"),
            "h": self["HostName"],
            "i": str(os.getuid()),
            "k": self["HostKeyAlias"] or as_typed,
            "L": socket.gethostname().partition(".")[0],
            "l": socket.gethostname(),
            "n": as_typed,
            "p": self["Port"],
            "r": self["User"],
            "u": getpass.getuser(),
        }
        return re.sub(r"%(.)", lambda token: tokens.get(token[1], token[0]), text)

    def hops(self) -> list["Endpoint"]:
        """Each jump host in the order of connection, then this host."""
        hops = [self]
        while hops[0]["ProxyJump"]:
            if len(hops) > _MOST_HOPS:
                raise BadInputError(
                    f"ProxyJump leads through more than {_MOST_HOPS} hosts, so it probably goes in "
                    "a circle. Set `ProxyJump none` for the first one in the SSH configuration."
                )
            hops.insert(0, hops[0]._last_jump_host())
        return hops

    def _last_jump_host(self) -> "Endpoint":
        """As in ssh, the only option that it inherits is -F, which names the configuration."""
        earlier, _, last = self.expand(self["ProxyJump"]).rpartition(",")
        parts = _JUMP_HOST.fullmatch(last)
        assert parts, "the pattern matches any line"
        # -F may follow other flags, and its value is in the same word or the next. The last wins.
        files = re.findall(r"\0-[46AaCKkqTtvXxYy]*F\0?([^\0]+)", "\0".join(self.command)) or [""]
        options = {"-F": files[-1], "-J": earlier, "-l": parts["user"], "-p": parts["port"]}
        words = [word for flag, value in options.items() if value for word in (flag, value)]
        return Endpoint([self.command[0], *words, "--", parts["host"]], is_jump_host=True)


def resolve(login: Login) -> Endpoint:
    endpoint, blanks = Endpoint(login.command()), {}
    if (host := endpoint["HostName"]).endswith(".invalid"):
        blanks[f"ansible_host ({host}) to the machine's address"] = "-e ansible_host=ADDRESS"
    if (user := endpoint["User"]) == "YOUR_LOGIN":
        blanks[f"ansible_user ({user}) to your login there"] = "-e ansible_user=LOGIN"
    if blanks:
        raise BadInputError(
            f"{login.name} still has the example's values. In the inventory, change "
            f"{' and '.join(blanks)}, or add {' '.join(blanks.values())}."
        )
    return endpoint


def run_openssh(*command: str | Path) -> subprocess.CompletedProcess[str]:
    """One of OpenSSH's own programs, which read its files exactly as `ssh` does."""
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise DeployError(
            f"Cannot run {command[0]}: {error.strerror}. Install OpenSSH's client."
        ) from None
