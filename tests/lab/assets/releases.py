"""Ollama releases, each a directory with the files of a GitHub release."""

import os
import shutil
from pathlib import Path
from urllib.request import urlretrieve

from packaging.version import Version

from tests.lab.assets import archives
from tests.lab.assets.archives import ARCHIVE, CHECKSUMS, STAND_IN_ROCM
from tests.lab.assets.archives import ROCM_ARCHIVE as ROCM_ARCHIVE
from tests.lab.assets.choice import VARIABLE, Choice, choose
from tests.lab.cache import cached_directory
from tests.lab.commands import LabError, run

OFFICIAL_RELEASES = "https://github.com/ollama/ollama/releases/download"

#: The two that the mirror offers whatever is chosen. The first also converts the test models.
BASE_VERSION = "0.24.0"
OLDEST_VERSION = "0.20.7"

_CHOICE = choose(os.environ[VARIABLE]) if os.environ.get(VARIABLE) else Choice(BASE_VERSION)
_NEWEST = max(Version(_CHOICE.version), Version(BASE_VERSION))

#: The release under test.
CURRENT_VERSION = _CHOICE.version
#: One to upgrade from.
PREVIOUS_VERSION = OLDEST_VERSION if Version(BASE_VERSION) == _NEWEST else BASE_VERSION
#: A number above every real release of the mirror, for `publish_broken`.
NEXT_VERSION = f"{_NEWEST.major}.{_NEWEST.minor + 1}.0"

_BROKEN_BINARY = """#!/bin/sh
[ "$1" = --version ] && exec echo 'ollama version is {version}'
echo 'ollama: this release is broken on purpose' >&2
exit 127
"""


def offered_releases() -> dict[str, Path]:
    """What the lab's mirror offers, by version."""
    return {v: real_release(v) for v in (CURRENT_VERSION, BASE_VERSION, OLDEST_VERSION)}


def real_release(version: str) -> Path:
    if version == _CHOICE.version and _CHOICE.files:
        return _CHOICE.files
    return published_release(version)


def published_release(version: str) -> Path:
    """For the lab's own two, conda-forge's CPU build is preferred: it is 17 MB, without CUDA."""
    from_conda = version in (BASE_VERSION, OLDEST_VERSION) and bool(shutil.which("micromamba"))

    def build(output: Path, scratch: Path) -> None:
        if from_conda:
            _repack_conda_build(version, scratch / "prefix", output / ARCHIVE)
        else:
            _fetch_official(version, output)
        archives.complete(output)

    return cached_directory(f"ollama-{version}", (from_conda, ARCHIVE, STAND_IN_ROCM), build)


def broken_release(version: str) -> Path:
    """A release that verifies, unpacks and gives its version, but cannot serve."""
    files = {
        "bin/ollama": _BROKEN_BINARY.format(version=version),
        "lib/ollama/STAND-IN": "The lab's broken release holds no libraries.\n",
    }

    def build(output: Path, _scratch: Path) -> None:
        archives.pack_texts(files, output / ARCHIVE)
        archives.complete(output)

    return cached_directory("ollama-broken", (files, ARCHIVE, STAND_IN_ROCM), build)


def _fetch_official(version: str, output: Path) -> None:
    origin = f"{OFFICIAL_RELEASES}/v{version}"
    for name in (CHECKSUMS, ARCHIVE):
        try:
            urlretrieve(f"{origin}/{name}", output / name)
        except OSError as error:
            raise LabError(
                f"Could not fetch {origin}/{name}: {error}. Check that Ollama {version} exists and "
                f"that this machine reaches it, or set {VARIABLE} to a folder that holds {ARCHIVE}."
            ) from None
    archives.require_checksum(output / ARCHIVE, (output / CHECKSUMS).read_text(), origin)


def _repack_conda_build(version: str, prefix: Path, archive: Path) -> None:
    options = ("--yes", "--no-deps", "--override-channels", "--channel=conda-forge")
    run("micromamba", "create", *options, "--prefix", prefix, f"ollama={version}=cpu*")
    archives.pack(prefix, ["bin/ollama", "lib/ollama"], archive)
