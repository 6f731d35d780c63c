"""The installed release of Ollama: inspect it, set it aside, and bring it back."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from pathlib import Path

from .layout import STATE_DIR, UNIT_FILE
from .stored import RECEIPT_SHAPE, StoredFile
from .system import Facts, binary_version, run
from .unit_files import read_unit

PREFIXES = (Path("/usr/local"), Path("/usr"))
# Shows that a release is ours even after its own receipt is lost.
RECEIPT_COPY = StoredFile(STATE_DIR / "release.json", RECEIPT_SHAPE)


@dataclass(frozen=True)
class Release:
    prefix: Path
    elsewhere: Path | None = None  # a binary that is not in the usual layout

    @classmethod
    def current(cls) -> Release:
        """The one that the unit runs; with no unit, one that was unpacked by hand, or a new one."""
        if (named := read_unit().binary) and Path(named).is_absolute():
            binary = Path(named).resolve()
            usual = cls(binary.parent.parent)
            return usual if usual.binary == binary else cls(usual.prefix, binary)
        return next((cls(p) for p in PREFIXES if cls(p).binary.exists()), cls(PREFIXES[0]))

    @property
    def is_replaceable(self) -> bool:
        return self.prefix in PREFIXES and not self.elsewhere

    @property
    def is_ours(self) -> bool:
        return self.receipt.path.exists() or bool(self._own_receipt())

    @property
    def binary(self) -> Path:
        return self.elsewhere or self.prefix / "bin/ollama"

    @property
    def libraries(self) -> Path:
        return self.prefix / "lib/ollama"

    @property
    def receipt(self) -> StoredFile:
        # Inside the libraries, so that it goes when someone else reinstalls them.
        return StoredFile(self.libraries / ".ollama-deploy.json", RECEIPT_SHAPE)

    @property
    def previous(self) -> Release:
        # Under the same prefix, so that moving between the two is a rename.
        return Release(self.prefix / "lib/ollama-previous")

    @property
    def unfinished(self) -> Path:
        return self.previous.prefix / "unfinished"

    def facts(self) -> Facts:
        if self.unfinished.exists():
            version = binary_version(self.previous.binary) or binary_version(self.binary)
            damage: str | None = "an earlier install was cut short"
        else:
            version = binary_version(self.binary)
            damage = self._damage(version)
        return {
            "binary": str(self.binary),
            "replaceable": self.is_replaceable,
            "version": version or self.receipt.read().get("version"),
            "damage": damage,
            "libraries": sorted(path.name for path in self.libraries.glob("*") if path.is_dir()),
        }

    def write_receipt(self, version: str) -> None:
        files = [self.binary, *(path for path in self.libraries.rglob("*") if path.is_file())]
        stamps = {str(path.relative_to(self.prefix)): _stamp(path) for path in files}
        self.receipt.write({"version": version, "files": stamps})

    def reconcile_receipts(self) -> None:
        """Make each of the receipt and its copy again from the other, if that one is sound."""
        if receipt := self._own_receipt():
            self.receipt.write(receipt)
            RECEIPT_COPY.write(receipt)
        else:
            self.receipt.path.unlink(missing_ok=True)
            RECEIPT_COPY.path.unlink(missing_ok=True)

    def changed_file(self) -> Path | None:
        files = self._own_receipt().get("files", {}).items()
        return next((self.prefix / n for n, was in files if _stamp(self.prefix / n) != was), None)

    def keep_unit(self) -> None:
        """The install script overwrites the unit, and with it whatever the user wrote there."""
        if UNIT_FILE.exists():
            run("cp", "--archive", UNIT_FILE, self.previous.prefix / "unit")
        else:
            (self.previous.prefix / "unit").touch()

    def put_unit_back(self) -> None:
        kept = self.previous.prefix / "unit"
        if kept.exists() and kept.stat().st_size:
            run("mv", kept, UNIT_FILE)
        elif kept.exists():
            UNIT_FILE.unlink(missing_ok=True)
            kept.unlink()

    def set_aside(self) -> None:
        """Clear the way for an install. Until `unfinished` goes, `restore` undoes it."""
        self.discard_previous()
        self.previous.prefix.mkdir(parents=True)
        self.unfinished.touch()
        self._move_to(self.previous)
        (self.previous.prefix / "whole").touch()

    def restore(self) -> bool:
        """Bring back what was set aside, and say whether there was any."""
        if not self.previous.prefix.exists():
            return False
        self.put_unit_back()
        # Without the mark, `set_aside` was cut short and what is in place is still the old release.
        whole = self.previous.prefix / "whole"
        if whole.exists():
            self.binary.unlink(missing_ok=True)
            shutil.rmtree(self.libraries, ignore_errors=True)
            whole.unlink()
        restored = self.previous.binary.exists()
        self.previous._move_to(self)
        self.discard_previous()
        return restored

    def discard_previous(self) -> None:
        if self.previous.prefix.exists():
            # In one step: half a previous release must never be restored.
            doomed = self.previous.prefix.with_name("ollama-discarded")
            shutil.rmtree(doomed, ignore_errors=True)
            shutil.rmtree(self.previous.prefix.rename(doomed))

    def _own_receipt(self) -> Facts:
        """The copy counts only for the very binary that it describes."""
        copy = RECEIPT_COPY.read()
        is_same = copy and copy["files"].get("bin/ollama", []) == _stamp(self.binary)
        return self.receipt.read() or (copy if is_same else {})

    def _move_to(self, other: Release) -> None:
        for source, target in ((self.binary, other.binary), (self.libraries, other.libraries)):
            if source.exists():
                target.parent.mkdir(exist_ok=True)
                shutil.move(source, target)

    def _damage(self, version: str | None) -> str | None:
        if not self.binary.exists():
            return f"{self.binary} is missing" if self.libraries.exists() else None
        if version is None:
            return f"{self.binary} does not run"
        if self.is_replaceable and not any(self.libraries.glob("[!.]*")):
            return f"{self.libraries} is missing or empty"
        return f"{path} is missing or was changed" if (path := self.changed_file()) else None


def leftovers(release: Release) -> list[Path]:
    """What a crash leaves of a download, or of a release that was being deleted."""
    return [*release.prefix.glob("ollama-download-*"), *release.prefix.glob("lib/ollama-discarded")]


def _stamp(path: Path) -> list[int] | None:
    return [path.stat().st_size, int(path.stat().st_mtime)] if path.exists() else None
