"""The release that OLLAMA_LAB_RELEASE names: a version, or a folder of release files."""

import re
from pathlib import Path
from typing import NamedTuple

from tests.lab.assets import archives
from tests.lab.assets.archives import ARCHIVE, CHECKSUMS
from tests.lab.assets.image import host_image
from tests.lab.cache import cached_directory
from tests.lab.commands import ULIMITS, LabError, podman

VARIABLE = "OLLAMA_LAB_RELEASE"
_VERSION = r"\d+\.\d+\.\d+(?:-rc\d+)?"


class Choice(NamedTuple):
    version: str
    #: The release's files, unless they are still to be fetched.
    files: Path | None = None


def choose(value: str) -> Choice:
    folder = Path(value).expanduser().resolve()
    if folder.is_dir():
        return _from_folder(folder)
    if match := re.fullmatch(f"v?({_VERSION})", value):
        return Choice(match[1])
    raise LabError(
        f"{VARIABLE} is '{value}', which is neither a version nor a folder. "
        f"Set it to a version such as 0.40.16, or to the folder that holds {ARCHIVE}."
    )


def _from_folder(folder: Path) -> Choice:
    archive, checksums = folder / ARCHIVE, folder / CHECKSUMS
    if not archive.is_file():
        found = ", ".join(sorted(path.name for path in folder.iterdir())[:5]) or "nothing"
        raise LabError(
            f"{VARIABLE} names {folder}, which holds {found} and no {ARCHIVE}. "
            "Put that file of a release there, still packed."
        )

    def build(output: Path, scratch: Path) -> None:
        if checksums.exists():
            archives.require_checksum(archive, checksums.read_text(), folder)
        (output / "version").write_text(_version_of(archive, scratch / "unpacked"))
        (output / ARCHIVE).symlink_to(archive)
        archives.complete(output)

    stamp = (str(archive), archive.stat().st_size, archive.stat().st_mtime_ns)
    files = cached_directory("ollama-chosen", (stamp, archives.STAND_IN_ROCM), build)
    return Choice((files / "version").read_text(), files)


def _version_of(archive: Path, unpacked: Path) -> str:
    """Ask the binary, on the hosts' image: it has to run there, and need not run here."""
    try:
        archives.unpack_without_cuda(archive, unpacked)
    except LabError as error:
        raise LabError(f"{archive} does not unpack. Fetch it again.\n{error}") from None
    options = ("--rm", "--network=none", f"--volume={unpacked}:/release:ro", *ULIMITS)
    answer = podman("run", *options, host_image(), "/release/bin/ollama", "--version", check=False)
    # 0.0.0 is what a build says that was given no version.
    match = re.search(rf"version is (?!0\.0\.0)({_VERSION})$", answer.stdout, re.MULTILINE)
    if match is None:
        said = (answer.stdout + answer.stderr).strip()
        raise LabError(
            f"`bin/ollama --version` from {archive} said '{said}'. "
            "It must run on a test host and give a version such as 0.40.16. "
            f"Point {VARIABLE} at a release that does."
        )
    return match[1]
