"""The files of a release: their names, and how they are packed, unpacked and checked."""

import hashlib
import platform
import tempfile
from collections.abc import Mapping
from pathlib import Path

from tests.lab.commands import LabError, run

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
ARCHIVE = f"ollama-linux-{ARCHITECTURE}.tar.zst"
ROCM_ARCHIVE = f"ollama-linux-{ARCHITECTURE}-rocm.tar.zst"
CHECKSUMS = "sha256sum.txt"

STAND_IN_ROCM = {"lib/ollama/rocm/STAND-IN": "The lab's ROCm overlay holds no libraries.\n"}


def complete(release: Path) -> None:
    """Add the files that accompany the main archive."""
    pack_texts(STAND_IN_ROCM, release / ROCM_ARCHIVE)
    lines = (f"{_sha256(release / name)}  ./{name}\n" for name in (ARCHIVE, ROCM_ARCHIVE))
    (release / CHECKSUMS).write_text("".join(lines))


def require_checksum(archive: Path, checksums: str, origin: str | Path) -> None:
    """The lab's mirror makes its own checksums, which would vouch for a damaged download."""
    found = _sha256(archive)
    if found not in checksums.split():
        raise LabError(
            f"{origin}/{ARCHIVE} has the SHA-256 {found}, which the {CHECKSUMS} beside it does "
            "not list. They must agree: fetch both again."
        )


def pack_texts(files: Mapping[str, str], archive: Path) -> None:
    with tempfile.TemporaryDirectory() as root:
        for name, text in files.items():
            path = Path(root, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            path.chmod(0o755)
        pack(Path(root), list(files), archive)


def pack(root: Path, members: list[str], archive: Path) -> None:
    run("tar", "--zstd", "--owner=0", "--group=0", "-cf", archive, "-C", root, *members)


def unpack_without_cuda(archive: Path, directory: Path) -> None:
    directory.mkdir()
    run("tar", "--zstd", "--exclude=*cuda_*", "-xf", archive, "-C", directory)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
