"""A lab: some test hosts, a server of their own, and a controller to run Ansible."""

import functools
import json
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

from tests.lab import network
from tests.lab.assets.image import host_image, zstd_host_image
from tests.lab.assets.models import model_store
from tests.lab.assets.releases import offered_releases
from tests.lab.cache import fingerprint
from tests.lab.commands import ULIMITS, LabError, podman, run
from tests.lab.controller import Process, Run
from tests.lab.host import Host, HostOptions
from tests.lab.inventory import default_variables, write_inventory
from tests.lab.meminfo import meminfo
from tests.lab.server.server import Server
from tests.lab.server.transfer import Request

OWNER_LABEL = "ollama-deploy-lab.owner"


def start_server(address: str, on_request: Callable[[Request], None] | None = None) -> Server:
    """Serve the real models and releases, building them first if need be."""
    return Server(address, model_store(), offered_releases(), on_request)


class Lab:
    """Everything that a lab owns is in, or labelled after, its directory."""

    def __init__(self, directory: Path, **host_defaults: Any) -> None:
        self.directory = directory.resolve()
        self._host_defaults = host_defaults
        self.hosts: list[Host] = []
        self._id = fingerprint(str(self.directory))
        self._processes: list[Process] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    @functools.cached_property
    def server(self) -> Server:
        """Has the same URL for the controller and the hosts, while any host is running."""
        return start_server(network.gateway())

    def start_host(self, name: str | None = None, **options: Any) -> Host:
        """Boot a bare host with a new address and host key. For `options`, see HostOptions."""
        chosen = HostOptions(**self._host_defaults | options)
        host = self._create_host(name or f"host{len(self.hosts) + 1}", chosen)
        self.hosts.append(host)
        podman("start", host.container)
        host.wait_until("systemctl is-system-running | grep -qxE 'running|degraded'")
        self._exchange_keys(host)
        return host

    def inventory(self, *hosts: Host, **variables: Any) -> Path:
        """Write a new inventory directory. The variables override the lab's defaults."""
        if not hosts:
            raise LabError("an inventory needs at least one host")
        variables = default_variables(self.server.url) | variables
        return write_inventory(self._new_directory("inventory-"), hosts, variables)

    def playbook(
        self, inventory: Path, playbook: str | Path = "site.yml", *args: str, **options: Any
    ) -> Run:
        """Run a playbook to its end. `options` are `cwd`, `venv` and `environment`."""
        result = self.start_playbook(inventory, playbook, *args, **options).wait()
        print(result.output)  # pytest shows it if the test fails.
        return result

    def start_playbook(
        self, inventory: Path, playbook: str | Path = "site.yml", *args: str, **options: Any
    ) -> Process:
        """Return at once, for tests that interfere with a run."""
        return self._start("ansible-playbook", "-i", inventory, playbook, *args, **options)

    def module(
        self,
        host: Host,
        name: str,
        args: Mapping[str, Any] | None = None,
        check: bool = False,
        *,
        become: bool = True,
    ) -> dict[str, Any]:
        """Run one module over SSH. The result always has `changed`, `failed` and `skipped`."""
        inventory = write_inventory(self._new_directory("inventory-"), [host], {})
        flags = ["--diff", "--extra-vars=ansible_pipelining=true"]
        flags += ["--check"] if check else []
        flags += ["--become"] if become else []
        flags += ["--args", json.dumps(dict(args))] if args else []
        outcome = self._start("ansible", host.name, "-i", inventory, "-m", name, *flags).wait()
        if len(outcome.tasks) != 1 or outcome.tasks[0].status == "unreachable":
            raise LabError(f"{name} did not run:\n{outcome.output}")
        (task,) = outcome.tasks
        verdicts = {status: task.status == status for status in ("changed", "failed", "skipped")}
        return verdicts | task.result

    def close(self) -> None:
        """Remove this lab's hosts, including any that an earlier process left behind."""
        for process in self._processes:
            process.kill()
        if server := vars(self).pop("server", None):
            server.close()
        owned = podman("ps", "--all", "--quiet", f"--filter=label={OWNER_LABEL}={self._id}")
        if containers := owned.stdout.split():
            podman("rm", "--force", "--volumes", "--time=0", *containers)

    def _create_host(self, name: str, options: HostOptions) -> Host:
        self.directory.mkdir(parents=True, exist_ok=True)
        container = f"ollama-lab-{self._id}-{name}"
        arguments = [
            f"--name={container}",
            f"--hostname={name}",
            f"--label={OWNER_LABEL}={self._id}",
            f"--network={network.NETWORK}",
            "--systemd=always",
            *ULIMITS,
        ]
        meminfo_file = None
        if options.ram is not None:
            meminfo_file = self.directory / f"{name}.meminfo"
            meminfo_file.write_text(meminfo(options.ram))
            meminfo_file.chmod(0o644)
            arguments.append(f"--volume={meminfo_file}:/proc/meminfo:ro")
        arguments += [*options.as_arguments(), zstd_host_image() if options.zstd else host_image()]

        with network.free_address(avoid={host.address for host in self.hosts}) as address:
            label = f"--label={network.ADDRESS_LABEL}={address}"
            mac = f"--mac-address={network.mac_address(address)}"
            podman("create", f"--ip={address}", mac, label, *arguments)
        known_hosts = self.directory / "lab_known_hosts"
        return Host(name, container, address, self._private_key, known_hosts, meminfo_file)

    @functools.cached_property
    def _private_key(self) -> Path:
        key = self.directory / "lab_key"
        if not key.exists():
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", key)
        return key

    def _exchange_keys(self, host: Host) -> None:
        """Let the lab's key in, and learn the host's key by a route other than SSH."""
        host_key = host.run(
            "umask 077; mkdir -p ~/.ssh; cat > ~/.ssh/authorized_keys\n"
            "cat /etc/ssh/ssh_host_ed25519_key.pub",
            user=host.user,
            stdin=host.private_key.with_suffix(".pub").read_text(),
        ).stdout
        with host.known_hosts.open("a") as known_hosts:
            known_hosts.write(f"{host.address} {host_key}")

    def _start(self, *command: str | Path, **options: Any) -> Process:
        process = Process(command, self.directory, **options)
        self._processes.append(process)
        return process

    def _new_directory(self, prefix: str) -> Path:
        return Path(tempfile.mkdtemp(prefix=prefix, dir=self.directory))
