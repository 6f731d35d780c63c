"""Install NVIDIA's driver with Ubuntu's tool, and let Docker's containers use the GPUs."""

import json
import re
from contextlib import nullcontext

from .install import download
from .jobs import Job
from .machine import installed_packages
from .nvidia import DOCKER_CONFIG, NEW_DRIVER, TOOLKIT_KEY, TOOLKIT_SOURCE, docker_config
from .packages import UNATTENDED, install_packages, update_lists
from .relay import away_for_restart
from .server import current_server
from .system import Facts, HostError, attempt, excerpt, proxies, run, write_file

DRIVER_OPTION = "native.cgroupdriver="
CGROUPFS = f"{DRIVER_OPTION}cgroupfs"


def prepare_nvidia(
    job: Job,
    driver: Facts | None,
    toolkit: Facts | None,
    cgroupfs: bool,
    wait_seconds: int,
    drain_seconds: float = 0,
) -> None:
    if driver:
        _install_driver(job, driver, wait_seconds)
    if toolkit:
        _set_up_docker(job, toolkit, cgroupfs, wait_seconds, drain_seconds)


def _install_driver(job: Job, install: Facts, wait_seconds: int) -> None:
    """`ubuntu-drivers install --gpgpu` exits 0 even when it fails, so dpkg is asked."""
    driver = install["driver"]
    if not job.will(f"install {driver}"):
        return
    before = installed_packages()
    update_lists(job, wait_seconds)
    install_packages(job, ["ubuntu-drivers-common"], wait_seconds)
    command = ("ubuntu-drivers", "install", "--gpgpu", driver)
    said = job.attempt(f"installing {driver}", *command, env=UNATTENDED | proxies(), may_kill=False)
    if not any(re.fullmatch(install["module_pattern"], name) for name in installed_packages()):
        raise HostError(
            f"`{' '.join(command)}` installed no kernel module. It said:\n"
            f"{excerpt(said.stdout, 12) or 'nothing'}\n"
            "Repair that, and run again. `ubuntu-drivers list --gpgpu` shows what "
            "ollama_driver_branch can be. If Ubuntu has no prebuilt module for this kernel, "
            f"install its headers and nvidia-dkms-{driver.removeprefix('nvidia:')}; under Secure "
            "Boot, that needs a key enrolled at the console."
        )
    install_packages(job, install["packages"], wait_seconds)
    if installed_packages() == before:  # or the run would try it again, round after round
        raise HostError(f"{driver} is installed, and does not work. Reboot, and run again.")
    write_file(NEW_DRIVER, f"{driver}\n")


def _set_up_docker(
    job: Job, toolkit: Facts, cgroupfs: bool, wait_seconds: int, drain_seconds: float
) -> None:
    """Under cgroupfs, a `systemctl daemon-reload` does not take the GPU from a container."""
    if (url := toolkit["repository"]) and job.will(f"add the package source {url}"):
        install_packages(job, ["ca-certificates"], wait_seconds)
        TOOLKIT_KEY.parent.mkdir(exist_ok=True)
        download(job, f"{url}/gpgkey", TOOLKIT_KEY)
        source = f"deb [signed-by={TOOLKIT_KEY}] {url}/stable/deb/$(ARCH) /"
        write_file(TOOLKIT_SOURCE, f"# Managed by ollama-deploy.\n{source}\n")
    if toolkit["install"]:  # The package depends on its parts at its own version.
        install_packages(job, ["nvidia-container-toolkit"], wait_seconds, newest=True)
    config = docker_config()
    needs_runtime = "nvidia" not in (config.get("runtimes") or ())
    needs_driver = cgroupfs and CGROUPFS not in (config.get("exec-opts") or ())
    if (needs_runtime or needs_driver or toolkit["install"]) and job.will("restart Docker"):
        with (
            away_for_restart(job, drain_seconds) if current_server().in_container else nullcontext()
        ):
            _configure_docker(needs_runtime, needs_driver)


def _configure_docker(add_runtime: bool, use_cgroupfs: bool) -> None:
    """Writes in place, to keep the file's mode: it may hold a proxy's password."""
    before = DOCKER_CONFIG.read_bytes() if DOCKER_CONFIG.exists() else None
    try:
        if add_runtime:
            run("nvidia-ctk", "runtime", "configure", "--runtime=docker")
        if use_cgroupfs:
            config = docker_config()
            kept = [o for o in config.get("exec-opts") or () if not o.startswith(DRIVER_OPTION)]
            config["exec-opts"] = [*kept, CGROUPFS]
            DOCKER_CONFIG.write_text(json.dumps(config, indent=4) + "\n")
        attempt("systemctl", "reset-failed", "docker.service", "docker.socket")
        run("systemctl", "restart", "docker.service", timeout=300)
    except HostError as error:
        if before is None:
            DOCKER_CONFIG.unlink(missing_ok=True)
        else:
            DOCKER_CONFIG.write_bytes(before)
        attempt("systemctl", "reset-failed", "docker.service", "docker.socket")
        attempt("systemctl", "start", "docker.service", timeout=300)
        raise HostError(
            f"Docker could not be set up for the GPU, and {DOCKER_CONFIG} is as it was. {error}\n"
            "See `journalctl -u docker`. An option that its unit also sets is a common cause."
        ) from error
