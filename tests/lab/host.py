"""One test host: a container that runs systemd and sshd."""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tests.lab.assets.releases import CURRENT_VERSION
from tests.lab.commands import Completed, LabError, podman
from tests.lab.meminfo import meminfo

USER = "deploy"
OLLAMA_URL = "http://127.0.0.1:11434"


@dataclass(frozen=True)
class HostOptions:
    #: Simulated RAM, in bytes or as text such as "2GiB". It is reported, not enforced.
    ram: int | str | None = None
    #: Path in the host -> file or directory on the controller. End the key with ":ro" to protect.
    mounts: Mapping[str, Path] = field(default_factory=dict)
    #: In podman's form, such as "/dev/loop3:/dev/vdz".
    devices: Sequence[str] = ()
    capabilities: Sequence[str] = ()
    #: With "always", `systemctl reboot` brings the host back.
    restart: str = "no"
    podman_arguments: Sequence[str] = ()
    #: Without it, as on a fresh server, the first install of Ollama has to run apt.
    zstd: bool = False

    def as_arguments(self) -> list[str]:
        return [
            *(f"--volume={source}:{target}" for target, source in self.mounts.items()),
            *(f"--device={device}" for device in self.devices),
            *(f"--cap-add={capability}" for capability in self.capabilities),
            f"--restart={self.restart}",
            *self.podman_arguments,
        ]


@dataclass(frozen=True)
class Host:
    """Its methods go through `podman exec`, so they work whatever a test does to SSH."""

    name: str
    container: str
    address: str
    private_key: Path
    known_hosts: Path
    meminfo_file: Path | None
    user: str = USER

    def run(
        self,
        script: str,
        *,
        user: str = "root",
        stdin: str = "",
        check: bool = True,
        timeout: float = 300,
    ) -> Completed:
        """Run shell commands, stopping at the first that fails."""
        command = ("exec", "--interactive", f"--user={user}", self.container, "sh", "-ec", script)
        return podman(*command, stdin=stdin, check=check, timeout=timeout)

    def read(self, path: str) -> str:
        return self.run(f"cat {shlex.quote(path)}").stdout

    def write(self, path: str, text: str, *, mode: int = 0o644) -> None:
        self.run(f"cat | install -D --mode={mode:o} /dev/stdin {shlex.quote(path)}", stdin=text)

    def exists(self, path: str) -> bool:
        return self.run(f"if [ -e {shlex.quote(path)} ]; then echo yes; fi").stdout == "yes\n"

    def set_ram(self, total: int | str, *, in_use: int | str = 0) -> None:
        if self.meminfo_file is None:
            raise LabError(f"{self.name} was started without simulated RAM; pass ram=")
        self.meminfo_file.write_text(meminfo(total, in_use))

    def api(self, path: str, body: Mapping[str, Any] | None = None) -> Any:
        """Call the host's Ollama: GET, or POST without streaming if there is a body."""
        command = f"curl --silent --show-error --fail-with-body {shlex.quote(OLLAMA_URL + path)}"
        if body is None:
            return json.loads(self.run(command).stdout)
        request = json.dumps({"stream": False, **body})
        return json.loads(self.run(f"{command} --data-binary @-", stdin=request).stdout)

    def install_ollama(self, script_url: str, version: str = CURRENT_VERSION) -> None:
        """Install Ollama the way people do by hand, without the playbook."""
        self.run(
            "command -v zstd || { apt-get update && apt-get install --yes zstd; }\n"
            f"curl -fsS {script_url} | OLLAMA_VERSION={version} sh"
        )
        self.wait_for_ollama()

    def wait_for_ollama(self) -> None:
        self.wait_until(f"curl --silent --fail {OLLAMA_URL}/api/version")

    def wait_until(self, condition: str, *, seconds: int = 60) -> None:
        """Repeat a shell command until it succeeds."""
        loop = shlex.quote(f"until {condition}; do sleep 0.1; done")
        self.run(f"timeout {seconds} sh -c {loop}", timeout=seconds + 30)

    def remove(self) -> None:
        podman("rm", "--force", "--ignore", "--time=0", self.container)
