"""Whether the key that a host shows is the one on record."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import paramiko

from ollama_deploy.errors import DeployError, NeedsSshError
from ollama_deploy.ssh.endpoint import Endpoint
from ollama_deploy.ssh.known_hosts import ACCEPT_NEW, KnownKey, key_has_changed, known_keys


class HostKeyCheck:
    """Reads known_hosts once, so that a reconnection must show the same key as the first."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint, self._name = endpoint, endpoint.key_name
        files = endpoint.paths("UserKnownHostsFile") + endpoint.paths("GlobalKnownHostsFile")
        self._listed = list(known_keys(self._name, files))
        self._own = [known for known in self._listed if not known.marker]
        # ssh accepts a key recorded without the port, and then records nothing of its own.
        if self._name not in (endpoint["HostKeyAlias"], endpoint["HostName"]):
            self._listed += known_keys(endpoint["HostName"], files)
        self._trusted = self._own or [known for known in self._listed if not known.marker]

    def prefer(self, algorithms: Sequence[str]) -> list[str]:
        """Types on record first: a host has several keys, and shows the first that is asked for."""
        types = {known.key_type for known in self._trusted}
        if "ssh-rsa" in types:
            types |= {"rsa-sha2-512", "rsa-sha2-256"}
        return sorted(algorithms, key=lambda algorithm: algorithm not in types)

    def require_known(self, key: paramiko.PKey) -> None:
        endpoint, shown = self._endpoint, key.get_base64()
        for known in self._listed:
            if known.marker == "@revoked" and known.key == shown:
                raise DeployError(
                    f"The host key of {self._name} ({key.fingerprint}) is marked @revoked in "
                    f"{known.file}. Give the host a new key, or delete that line if it is wrong."
                )
        if any(known.key == shown for known in self._trusted):
            return
        if any(known.marker == "@cert-authority" for known in self._listed):
            raise NeedsSshError(
                f"known_hosts trusts {self._name} through a certificate authority, and this "
                "tunnel cannot check certificates."
            )
        accept = shlex.join([endpoint.command[0], *ACCEPT_NEW, *endpoint.command[1:], "true"])
        if self._own:
            files = dict.fromkeys(str(known.file) for known in self._own)
            forget = [shlex.join(["ssh-keygen", "-R", self._name, "-f", file]) for file in files]
            raise DeployError(
                f"{key_has_changed(self._name, key.fingerprint)} To accept the new key:\n"
                f"  {' && '.join([*forget, accept])}"
            )
        writable = endpoint.paths("UserKnownHostsFile")
        if endpoint["StrictHostKeyChecking"] != "accept-new" or not writable:
            raise DeployError(
                f"The host key of {self._name} ({key.fingerprint}) is not in known_hosts. "
                f"If that is the machine's fingerprint, accept it:\n  {accept}"
            )
        self._record(key, writable[0])

    def _record(self, key: paramiko.PKey, file: Path) -> None:
        hashed = self._endpoint["HashKnownHosts"] == "yes"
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
        self._own = self._trusted = [KnownKey(file, "", key.get_name(), key.get_base64())]
