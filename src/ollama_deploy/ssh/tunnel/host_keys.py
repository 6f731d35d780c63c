"""Whether the key that a host shows is the one on record."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import paramiko

from ollama_deploy.errors import DeployError
from ollama_deploy.ssh.errors import NeedsSshError
from ollama_deploy.ssh.tunnel import openssh
from ollama_deploy.ssh.tunnel.ssh_config import SshConfig


class KnownKey(NamedTuple):
    file: Path
    marker: str
    key_type: str
    key: str


class KnownHosts:
    """The entries for one host. paramiko's own reader knows neither patterns nor revocation."""

    def __init__(self, config: SshConfig) -> None:
        self._config = config
        self._plain_name = config.host_key_alias or config.hostname
        has_port = config.port != 22 and not config.host_key_alias
        self._name = f"[{config.hostname}]:{config.port}" if has_port else self._plain_name
        self._entries = list(self._find(self._name))
        # ssh accepts a key recorded without the port, and then records nothing of its own.
        self._portless = list(self._find(self._plain_name)) if has_port else []

    def prefer(self, algorithms: Sequence[str]) -> list[str]:
        """Types on record first: a host has several keys, and shows the first that is asked for."""
        entries = _unmarked(self._entries) or _unmarked(self._portless)
        known = {entry.key_type for entry in entries}
        if "ssh-rsa" in known:
            known |= {"rsa-sha2-512", "rsa-sha2-256"}
        return sorted(algorithms, key=lambda algorithm: algorithm not in known)

    def check(self, key: paramiko.PKey) -> None:
        shown, everything = key.get_base64(), self._entries + self._portless
        for entry in everything:
            if entry.marker == "@revoked" and entry.key == shown:
                raise DeployError(
                    f"The host key of {self._name} ({key.fingerprint}) is marked @revoked in "
                    f"{entry.file}. Give the host a new key, or delete that line if it is wrong."
                )
        recorded = _unmarked(self._entries)
        if any(entry.key == shown for entry in recorded or _unmarked(self._portless)):
            return
        if any(entry.marker == "@cert-authority" for entry in everything):
            raise NeedsSshError(
                f"{self._name} is vouched for by a certificate authority, which this tunnel "
                "cannot check."
            )
        if recorded:
            files = dict.fromkeys(str(entry.file) for entry in recorded)
            forget = [shlex.join(["ssh-keygen", "-R", self._name, "-f", file]) for file in files]
            raise DeployError(
                f"The host key of {self._name} has changed, and is now {key.fingerprint}. That is "
                "normal for a machine that was launched afresh; otherwise someone may be posing "
                f"as it. To accept the new key:\n  {' && '.join([*forget, self._accept_command()])}"
            )
        if not (self._config.accept_new and self._config.user_known_hosts):
            raise DeployError(
                f"The host key of {self._name} ({key.fingerprint}) is not in known_hosts. "
                f"If it is the machine's, accept it:\n  {self._accept_command()}"
            )
        self._record(key, self._config.user_known_hosts[0])

    def _accept_command(self) -> str:
        accept = ["-o", "StrictHostKeyChecking=accept-new"]
        return shlex.join(["ssh", *accept, *self._config.login.ssh_arguments(), "true"])

    def _record(self, key: paramiko.PKey, file: Path) -> None:
        hashed = self._config.hash_known_hosts
        name = paramiko.HostKeys.hash_host(self._name) if hashed else self._name
        try:
            file.parent.mkdir(mode=0o700, exist_ok=True)
            ends_mid_line = file.exists() and file.read_bytes()[-1:] not in (b"", b"\n")
            with file.open("a") as stream:
                stream.write("\n" * ends_mid_line + f"{name} {key.get_name()} {key.get_base64()}\n")
        except OSError as error:
            raise DeployError(
                f"Cannot record the host key in {file}: {error.strerror}. Make it writable, or "
                "name another UserKnownHostsFile."
            ) from None
        self._entries.append(KnownKey(file, "", key.get_name(), key.get_base64()))

    def _find(self, name: str) -> Iterator[KnownKey]:
        for file in (*self._config.user_known_hosts, *self._config.global_known_hosts):
            for line in openssh.run("ssh-keygen", "-F", name, "-f", str(file)).stdout.splitlines():
                words = line.split()
                marker = words.pop(0) if words and words[0].startswith("@") else ""
                if len(words) >= 3 and not line.startswith("#"):
                    yield KnownKey(file, marker, words[1], words[2])


def _unmarked(entries: list[KnownKey]) -> list[KnownKey]:
    return [entry for entry in entries if not entry.marker]
