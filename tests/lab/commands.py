"""Run the outside programs that the lab is built from."""

import os
import shlex
import subprocess
from pathlib import Path

Completed = subprocess.CompletedProcess[str]

# Bridge networks, devices and mmdebstrap all need real root.
AS_ROOT = () if os.geteuid() == 0 else ("sudo",)

# runc runs systemd under every cgroup layout; crun refuses the hybrid one.
PODMAN = (*AS_ROOT, "podman", "--runtime=runc")

# Podman's default limits exceed what a controller that is itself confined may grant.
ULIMITS = ("--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096")


class LabError(Exception):
    """The lab itself failed, as opposed to the product under test."""


def run(
    *command: str | Path, stdin: str = "", check: bool = True, timeout: float | None = None
) -> Completed:
    """Capture a command's output, and put it in the error if the command fails."""
    arguments = [str(part) for part in command]
    try:
        result = subprocess.run(
            arguments,
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
        )
    except FileNotFoundError:
        raise LabError(f"{arguments[0]} is not installed; run scripts/lab build") from None
    if check and result.returncode != 0:
        raise LabError(
            f"{shlex.join(arguments)} exited with {result.returncode}:\n"
            f"{result.stdout}{result.stderr}"
        )
    return result


def podman(
    *arguments: str | Path, stdin: str = "", check: bool = True, timeout: float | None = None
) -> Completed:
    return run(*PODMAN, *arguments, stdin=stdin, check=check, timeout=timeout)
