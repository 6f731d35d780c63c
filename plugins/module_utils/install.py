"""Install a release of Ollama without ever leaving the host with half of one."""

from __future__ import annotations

import hashlib
import http.client
import os
import platform
import shutil
import time
import urllib.error
from collections.abc import Callable
from pathlib import Path
from typing import IO

from ansible.module_utils.urls import open_url

from .certificates import TRUST_ON_HOST, certificate_remedy
from .jobs import Job
from .kept_release import KeptRelease
from .layout import OUR_UNIT_MARK, UNIT_FILE
from .packages import install_packages
from .release import Release, leftovers
from .system import (
    SYSTEM_PATH,
    Facts,
    HostError,
    attempt,
    excerpt,
    explain,
    proxies,
    read_text,
    run,
    use_proxies_of,
    write_file,
)
from .unit_files import read_unit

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


def ensure_release(
    job: Job,
    wanted: Facts,
    before_change: Callable[[], None],
    kept: KeptRelease | None = None,
    before_swap: Callable[[], None] = lambda: None,
) -> bool:
    """Returns whether it was replaced. The previous one stays until the caller discards it."""
    unit, release = read_unit(), Release.current()
    for path in leftovers(release):
        if job.will(f"remove {path}, which an interrupted install left"):
            shutil.rmtree(path)
    before = release.facts()
    is_needed = _shortcoming(before, wanted) is not None
    if is_needed and not release.is_replaceable:
        raise HostError(
            f"The service runs {release.binary}, which something else installed. Update that "
            "yourself, or remove it and its unit."
        )
    if is_needed and before["obstacle"]:
        raise HostError(before["obstacle"])
    if (is_needed or not unit.exists) and not job.check_mode:
        before_change()
    if not unit.exists and job.will("create ollama.service"):
        write_file(UNIT_FILE, UNIT.format(mark=OUR_UNIT_MARK, binary=release.binary))
    if is_needed:
        state = f"{before['version'] or 'absent'} {before['damage'] or ''}".strip()
        job.diffs.append({"before": f"Ollama {state}\n", "after": f"Ollama {wanted['version']}\n"})
        if job.will(f"install Ollama {wanted['version']}"):
            # Beside the install and not in /tmp, which is often a small tmpfs.
            (folder := release.prefix / "ollama-download-new").mkdir()
            try:
                _replace(job, release, wanted, folder, kept, before_swap)
            finally:
                shutil.rmtree(folder)
    if not job.check_mode:
        release.reconcile_receipts()
    return is_needed


def ensure_image(job: Job, name: str) -> None:
    """One that is present is never pulled again, so a moving tag does not change the server."""
    if not job.check_mode:
        run("systemctl", "start", "docker.service")
    is_absent = attempt("docker", "image", "inspect", "--", name).returncode != 0
    if is_absent and job.will(f"pull the image {name}"):
        pulled = job.attempt(
            f"pulling the image {name}",
            *("docker", "pull", "--", name),
            share_in=lambda said: said.count("Pull complete") / (said.count("fs layer") or 1),
        )
        if pulled.returncode != 0:
            remedy = certificate_remedy(pulled.stdout, f"{TRUST_ON_HOST}, then restart Docker") or (
                "Check ollama_version or ollama_docker_image, and the host's network."
            )
            raise HostError(f"Could not pull the image {name}: {excerpt(pulled.stdout)}\n{remedy}")


def _shortcoming(found: Facts, wanted: Facts) -> str | None:
    if found["damage"]:
        return str(found["damage"])
    if found["version"] != wanted["version"]:
        return f"its version is {found['version']}" if found["version"] else "it is not installed"
    if wanted["rocm"] and not any(name.startswith("rocm") for name in found["libraries"]):
        return "it has no ROCm libraries"
    return None


def _replace(
    job: Job,
    release: Release,
    wanted: Facts,
    folder: Path,
    kept: KeptRelease | None,
    before_swap: Callable[[], None],
) -> None:
    version, script = wanted["version"], None
    if copy := kept and kept.open_checked(job):
        archives = [copy]
    else:
        install_packages(job, ["ca-certificates", "curl", "zstd"], wanted["apt_wait_seconds"])
        use_proxies_of(read_unit().environment)
        suffixes = [""] * (wanted["method"] == "archive") + ["-rocm"] * wanted["rocm"]
        base_url = f"{wanted['release_url']}/v{version}"
        fetched = fetch_archives(job, base_url, suffixes, folder)
        archives = [path.open("rb") for path in fetched]
        if wanted["method"] == "script":
            download(job, wanted["script_url"], script := folder / "install.sh")

    before_swap()  # A server whose files are gone cannot load a model.
    # If an earlier run did not finish, the last release known to work is the one set aside.
    release.restore()
    before = release.facts()
    if copies := release.keep_additions():
        job.notes.append(
            f"{release.libraries} held files that no run installed. The new release replaces that "
            f"folder, so they are kept in {copies}."
        )
    release.set_aside()
    try:
        if script:
            run_script(job, script, version, release)
        for archive in archives:
            unpack(job, archive, release)
        release.unfinished.unlink()
        if problem := _shortcoming(release.facts(), wanted):
            raise HostError(
                f"Release {version} is unusable as it arrived: {problem}. Run again, or choose "
                "another ollama_version."
            )
        release.write_receipt(version)
    except (HostError, OSError) as error:
        back = f" Ollama {before['version']} is back in place." if release.restore() else ""
        raise HostError(f"{explain(error)}{back}") from error
    if before["damage"] or not before["version"]:
        release.discard_previous()  # nothing worth going back to


def download(job: Job, url: str, target: Path) -> str:
    """Return the file's SHA-256."""
    for pause in range(DOWNLOAD_TRIES):
        time.sleep(pause)
        try:
            return _download_once(job, url, target)
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)  # urllib wraps the socket's error
            if remedy := certificate_remedy(str(error)):
                raise HostError(f"Could not download {url}: {error}. {remedy}") from error
            if isinstance(error, urllib.error.HTTPError) and error.code == 404:
                raise HostError(
                    f"{url} does not exist. Check ollama_version and the mirror's URL."
                ) from error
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
        remedy = certificate_remedy(result.stdout) or (
            f"Check that release {version} exists and that the host can download it."
        )
        raise HostError(
            f"The install script ended with status {result.returncode}:\n"
            f"{excerpt(result.stdout)}\n{remedy}"
        )
