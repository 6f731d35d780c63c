"""OpenSSH's own programs, which read its files exactly as `ssh` does."""

import subprocess

from ollama_deploy.errors import DeployError


def run(program: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            [program, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except FileNotFoundError:
        raise DeployError(
            f"`{program}` is not on the path, and is needed to read the SSH settings. "
            "Install OpenSSH's client."
        ) from None
