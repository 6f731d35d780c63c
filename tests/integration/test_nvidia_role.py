"""The driver's and the Container Toolkit's installation, against stand-in packages."""

import json

from tests.integration.support import step
from tests.lab.nvidia import packages, smi
from tests.lab.nvidia.driver import STATE, simulate_driver
from tests.lab.nvidia.smi import card

DAEMON_JSON = "/etc/docker/daemon.json"
SOURCE = "/etc/apt/sources.list.d/ollama-deploy-nvidia.list"
CGROUPFS = {
    "driver": None,
    "toolkit": {"install": False, "repository": None},
    "cgroupfs": True,
    "wait_seconds": 60,
}
MAY_INSTALL = {
    "ollama_install_driver": True,
    "ollama_allow_reboot": True,
    "ollama_boot_time_command": 'cut -d" " -f22 /proc/1/stat',
}


def ubuntu_host(lab, tmp_path):
    packages.build_repositories(tmp_path / "apt")
    host = lab.start_host(mounts={"/srv/apt:ro": tmp_path / "apt"}, restart="always", zstd=False)
    host.write("/etc/os-release", packages.UBUNTU)
    host.write("/etc/apt/sources.list", "deb [trusted=yes] file:/srv/apt/ubuntu ./\n")
    return host


def test_a_failed_install_says_why_and_a_half_installed_driver_is_healed(lab, tmp_path):
    host = ubuntu_host(lab, tmp_path)
    simulate_driver(host, card("l40s", changes={"driver_version": "535.247.01"}))
    host.write(packages.DRIVERS_COMPLAINT, "E: Unable to fetch some archives\n")
    inventory = lab.inventory(host, **MAY_INSTALL)

    failed = lab.playbook(inventory, "site.yml", "--tags=host")

    assert "installed no kernel module" in failed.failures[-1]
    assert "Unable to fetch some archives" in failed.failures[-1]
    host.run("! dpkg -s nvidia-utils-580-server && ! test -e /run/ollama-deploy-new-driver")

    host.run(f"apt-get install --yes nvidia-utils-580-server && rm {packages.DRIVERS_COMPLAINT}")
    host.write("/run/ollama-deploy-new-driver", "nvidia:580-server\n")
    host.write(STATE, smi.state(**smi.NOT_LOADED))

    healed = lab.playbook(inventory, "site.yml", "--tags=host")

    assert healed.rc == 0
    assert sum(name.endswith("Reboot") for name in healed.changed_tasks) == 1
    host.run(f"dpkg -s {packages.KERNEL_MODULE}")


def test_an_old_driver_is_replaced_and_docker_gets_the_gpu(lab, tmp_path):
    host = ubuntu_host(lab, tmp_path)
    simulate_driver(host, card("l40s", changes={"driver_version": "535.247.01"}))
    host.write(DAEMON_JSON, '{"log-level": "warn"}')
    host.write(
        "/etc/systemd/system/toolkit-repository.service",
        "[Service]\nExecStart=python3 -m http.server -b 127.0.0.1 -d /srv/apt/toolkit 8000\n"
        "[Install]\nWantedBy=multi-user.target\n",
    )
    host.run("systemctl enable toolkit-repository")
    inventory = lab.inventory(
        host,
        ollama_install_method="docker",
        ollama_container_toolkit_url=packages.TOOLKIT_URL,
        **MAY_INSTALL,
    )

    first = lab.playbook(inventory, "site.yml", "--tags=host")
    again = lab.playbook(inventory, "site.yml", "--tags=host")

    assert (first.rc, again.rc, again.changed) == (0, 0, 0)
    assert host.read("/var/log/ubuntu-drivers") == "install --gpgpu nvidia:580-server\n"
    assert sum(name.endswith("Reboot") for name in first.changed_tasks) == 1
    assert "signed-by=" in host.read(SOURCE)
    configured = host.read(DAEMON_JSON)
    assert json.loads(configured).keys() == {"log-level", "runtimes"}

    host.run("touch /run/docker-has-exec-opt")
    refused = step(lab, host, "prepare_nvidia", **CGROUPFS)
    assert "is as it was" in refused["msg"]
    assert host.read(DAEMON_JSON) == configured
    host.run("systemctl is-active docker; rm /run/docker-has-exec-opt")

    assert step(lab, host, "prepare_nvidia", **CGROUPFS)["changed"]
    assert json.loads(host.read(DAEMON_JSON)) == json.loads(configured) | {
        "exec-opts": ["native.cgroupdriver=cgroupfs"]
    }
