"""The host keys on record. paramiko's own reader knows neither patterns nor revocation."""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from ollama_deploy.errors import DeployError
from ollama_deploy.ssh.endpoint import Endpoint, run_openssh

ACCEPT_NEW = ("-o", "StrictHostKeyChecking=accept-new")


class KnownKey(NamedTuple):
    file: Path
    marker: str  # @revoked, @cert-authority or nothing
    key_type: str
    key: str


def known_keys(name: str, files: Iterable[Path]) -> Iterator[KnownKey]:
    for file in files:
        for line in run_openssh("ssh-keygen", "-F", name, "-f", file).stdout.splitlines():
            words = line.split()
            marker = words.pop(0) if line.startswith("@") else ""
            if len(words) >= 3 and not line.startswith("#"):
                yield KnownKey(file, marker, words[1], words[2])


def key_has_changed(name: str, fingerprint: str | None) -> str:
    return (
        f"The host key of {name} has changed{f', and is now {fingerprint}' if fingerprint else ''}"
        ". That is normal for a machine that was launched afresh; otherwise someone may be posing "
        "as it."
    )


@contextmanager
def old_key_removed(endpoint: Endpoint) -> Iterator[None]:
    """Hosts take turns until the new key is in, since ssh-keygen rewrites the whole file."""
    name = endpoint.key_name
    files = list(filter(Path.is_file, endpoint.paths("UserKnownHostsFile")))
    with ExitStack() as held:
        if files:
            folder = os.open(files[0].parent, os.O_RDONLY)
            held.callback(os.close, folder)
            fcntl.flock(folder, fcntl.LOCK_EX)
        # Links are resolved, or ssh-keygen would replace one with a file.
        for file in {known.file.resolve() for known in known_keys(name, files)}:
            if (removal := run_openssh("ssh-keygen", "-R", name, "-f", file)).returncode:
                raise DeployError(
                    f"Cannot remove the old key of {name} from {file}. Delete its line yourself.\n"
                    + removal.stderr.strip()
                )
        yield
