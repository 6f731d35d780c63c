"""Install a release of Ollama without ever leaving the host with half of one."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from pathlib import Path

from . import installers
from .jobs import Job
from .kept_release import KeptRelease
from .packages import install_packages
from .release import Release, leftovers
from .system import Facts, HostError, attempt, excerpt, explain, run, use_proxies_of
from .unit_files import read_unit


def ensure_release(
    job: Job, wanted: Facts, before_change: Callable[[], None], kept: KeptRelease | None = None
) -> bool:
    """Returns whether it was replaced. The previous one stays until the caller discards it."""
    unit = read_unit()
    release = Release.of(unit)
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
    if (is_needed or not unit.exists) and not job.check_mode:
        before_change()
    if not unit.exists and job.will("create ollama.service"):
        installers.create_unit(release)
    if is_needed:
        state = f"{before['version'] or 'absent'} {before['damage'] or ''}".strip()
        job.diffs.append({"before": f"Ollama {state}\n", "after": f"Ollama {wanted['version']}\n"})
        if job.will(f"install Ollama {wanted['version']}"):
            # Beside the install and not in /tmp, which is often a small tmpfs.
            (folder := release.prefix / "ollama-download-new").mkdir()
            try:
                _replace(job, release, wanted, folder, kept)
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
            raise HostError(
                f"Could not pull the image {name}: {excerpt(pulled.stdout)}\n"
                "Check ollama_version or ollama_docker_image, and the host's network."
            )


def _shortcoming(found: Facts, wanted: Facts) -> str | None:
    if found["damage"]:
        return str(found["damage"])
    if found["version"] != wanted["version"]:
        return f"its version is {found['version']}" if found["version"] else "it is not installed"
    if wanted["rocm"] and not any(name.startswith("rocm") for name in found["libraries"]):
        return "it has no ROCm libraries"
    return None


def _replace(
    job: Job, release: Release, wanted: Facts, folder: Path, kept: KeptRelease | None
) -> None:
    version, script = wanted["version"], None
    if copy := kept and kept.open_checked(job):
        archives = [copy]
    else:
        install_packages(job, ["ca-certificates", "curl", "zstd"], wanted["apt_wait_seconds"])
        use_proxies_of(read_unit().environment)
        suffixes = [""] * (wanted["method"] == "archive") + ["-rocm"] * wanted["rocm"]
        base_url = f"{wanted['release_url']}/v{version}"
        fetched = installers.fetch_archives(job, base_url, suffixes, folder)
        archives = [path.open("rb") for path in fetched]
        if wanted["method"] == "script":
            installers.download(job, wanted["script_url"], script := folder / "install.sh")

    # If an earlier run did not finish, the last release known to work is the one set aside.
    release.restore()
    before = release.facts()
    release.set_aside()
    try:
        if script:
            installers.run_script(job, script, version, release)
        for archive in archives:
            installers.unpack(job, archive, release)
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
