"""The collection as someone gets it who has only its tarball."""

import os
import subprocess
import sys
from pathlib import Path

from tests.lab.controller import PROJECT


def build_collection(folder: Path, checkout: Path = PROJECT) -> Path:
    """Returns the tarball, which is written in `folder`."""
    _galaxy(folder, "build", "--force", "--output-path", folder, checkout)
    return next(folder.glob("ollama_deploy-core-*.tar.gz"))


def install_collection(folder: Path) -> Path:
    """Returns the path for ANSIBLE_COLLECTIONS_PATH, which is `folder`/collections."""
    _galaxy(folder, "install", "--force", "--offline", build_collection(folder))
    return folder / "collections"


def _galaxy(folder: Path, *arguments: str | Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    done = subprocess.run(
        [sys.executable, "-m", "ansible", "galaxy", "collection", *arguments],
        cwd=folder,
        env=os.environ | {"ANSIBLE_COLLECTIONS_PATH": str(folder / "collections")},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
