"""The two ways to put a release in place: the official script, and the release archives."""

from __future__ import annotations

import hashlib
import http.client
import os
import platform
import time
import urllib.error
from pathlib import Path
from typing import IO

from ansible.module_utils.urls import open_url

from .jobs import Job
from .layout import OUR_UNIT_MARK, UNIT_FILE
from .release import Release
from .system import SYSTEM_PATH, HostError, excerpt, proxies, read_text, write_file

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
DOWNLOAD_TRIES = 3
SCRIPT_SECONDS = 2 * 3600

# The script finds these first on its path. An nvidia-smi makes it stop before it looks for drivers
# to install, and the refusals hold should a later script look anyway. With a systemctl that does
# nothing, the service starts only when we start it.
STUBS = {
    "nvidia-smi": "exit 0",
    "systemctl": "echo offline",
    **dict.fromkeys(
        ("apt", "apt-get", "dpkg", "dkms", "modprobe"),
        'echo "ollama-deploy does not let the install script run $0" >&2; exit 1',
    ),
}

# In place of the script's unit, so that both methods give one layout.
UNIT = """\
{mark}, which keeps its settings in ollama.service.d and leaves this file alone.
[Unit]
Description=Ollama
Wants=network-online.target
After=network-online.target

[Service]
ExecStart={binary} serve
User=ollama
Restart=always
RestartSec=3

[Install]
WantedBy=multi-user.target
"""


def download(job: Job, url: str, target: Path) -> str:
    """Return the file's SHA-256."""
    failure: Exception | None = None
    for pause in range(DOWNLOAD_TRIES):
        time.sleep(pause)
        try:
            return _download_once(job, url, target)
        except (OSError, http.client.HTTPException) as error:
            failure = error
            if isinstance(error, urllib.error.HTTPError) and error.code == 404:
                raise HostError(
                    f"{url} does not exist. Check ollama_version and the mirror's URL."
                ) from error
    cause = getattr(failure, "reason", failure)  # urllib wraps the socket's error
    raise HostError(
        f"Could not download {url}: {getattr(cause, 'strerror', None) or cause}. Check the host's "
        "network, proxy and disk, and run again."
    )


def _download_once(job: Job, url: str, target: Path) -> str:
    digest = hashlib.sha256()
    with open_url(url, timeout=60, decompress=False) as response, target.open("wb") as file:
        for chunk in job.chunks(f"downloading {target.name}", response, response.length or 0):
            digest.update(chunk)
            file.write(chunk)
        if response.length:  # What is still owed; a sized read does not raise for it.
            raise http.client.IncompleteRead(b"", response.length)
    return digest.hexdigest()


def fetch_archives(job: Job, base_url: str, suffixes: list[str], folder: Path) -> list[Path]:
    """Download and check each archive: "" is the main one, "-rocm" the overlay."""
    if not suffixes:
        return []
    download(job, f"{base_url}/sha256sum.txt", folder / "sums")
    rows = (line.split() for line in read_text(folder / "sums").splitlines())
    expected = {Path(row[1]).name: row[0] for row in rows if len(row) == 2}
    architecture = ARCHITECTURES[platform.machine()]
    archives = [folder / f"ollama-linux-{architecture}{suffix}.tar.zst" for suffix in suffixes]
    for archive in archives:
        if archive.name not in expected:
            raise HostError(
                f"{base_url}/sha256sum.txt does not list {archive.name}. Check ollama_version and "
                "ollama_release_url."
            )
        found = download(job, f"{base_url}/{archive.name}", archive)
        if found != expected[archive.name]:
            raise HostError(
                f"{archive.name} has the checksum {found}, but the release lists "
                f"{expected[archive.name]}. Run again; if it persists, the mirror's copy is bad."
            )
    return archives


def unpack(job: Job, archive: IO[bytes], release: Release) -> None:
    options = ["--no-same-owner", "--no-overwrite-dir", *["--zstd"] * archive.name.endswith("zst")]
    source = archive.fileno()
    size = max(os.fstat(source).st_size, 1)
    os.lseek(source, 0, os.SEEK_SET)
    with archive:
        unpacked = job.attempt(
            "unpacking the release",
            *("tar", "-x", *options, "-C", str(release.prefix)),
            stdin=source,
            share_in=lambda _said: os.lseek(source, 0, os.SEEK_CUR) / size,  # tar moves our offset
        )
    if unpacked.returncode != 0:
        raise HostError(
            f"Could not unpack the release into {release.prefix}:\n{excerpt(unpacked.stdout)}\n"
            "Check that its disk has room, and run again."
        )


def run_script(job: Job, script: Path, version: str, release: Release) -> None:
    # Not under /tmp, which may be mounted noexec: the script would then find the real programs.
    stubs = release.previous.prefix / "stubs"
    stubs.mkdir()
    for name, body in STUBS.items():
        (stubs / name).write_text(f"#!/bin/sh\n{body}\n")
        (stubs / name).chmod(0o755)
    # The script installs under /usr/local if that is on the path, and else under /usr.
    path = SYSTEM_PATH if release.prefix.name == "local" else "/usr/sbin:/usr/bin:/sbin:/bin"
    environment = {**proxies(), "OLLAMA_VERSION": version, "PATH": f"{stubs}:{path}"}
    release.keep_unit()
    try:
        step = f"installing Ollama {version}"
        result = job.attempt(step, "sh", script, env=environment, timeout=SCRIPT_SECONDS)
    finally:
        release.put_unit_back()
    if result.returncode != 0:
        raise HostError(
            f"The install script ended with status {result.returncode}:\n"
            f"{excerpt(result.stdout)}\nCheck that release {version} exists and that the host can "
            "download it."
        )


def create_unit(release: Release) -> None:
    write_file(UNIT_FILE, UNIT.format(mark=OUR_UNIT_MARK, binary=release.binary))
