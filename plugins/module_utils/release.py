"""The installed release of Ollama: inspect it, set it aside, and bring it back."""

from __future__ import annotations

import re
import shutil
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from .layout import STATE_DIR, UNIT_FILE
from .stored import RECEIPT_SHAPE, StoredFile
from .system import SYSTEM_PATH, Facts, binary_version, run
from .unit_files import read_unit

PREFIXES = (Path("/usr/local"), Path("/usr"))
COMMAND_PATH = f"{SYSTEM_PATH}:/snap/bin"
# Shows that a release is ours even after its own receipt is lost.
RECEIPT_COPY = StoredFile(STATE_DIR / "release.json", RECEIPT_SHAPE)
_SET_ASIDE = {"bin", "lib", "unfinished", "whole", "unit", "stubs"}  # all that `previous` holds
_DOWNLOADED = re.compile(r"sums|install\.sh|sha256sum\.txt|ollama-linux-.*\.tar\.zst")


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
        """Not if someone has since put a working Ollama of their own in the binary's place."""
        files = self._own_receipt().get("files")
        is_same = files and files.get("bin/ollama") == _stamp(self.binary)
        return bool(files and (is_same or not binary_version(self.binary)))

    @property
    def has_previous(self) -> bool:
        """Someone may have moved their own libraries to a folder of that name."""
        folder = self.previous.prefix
        return folder.exists() and _SET_ASIDE.issuperset(path.name for path in folder.glob("*"))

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
            "obstacle": self._obstacle(),
            "other_copies": self._other_copies(),
        }

    def installed_files(self) -> list[Path]:
        """What a run put here, and the links between those files, which the receipt may omit."""
        listed = [self.prefix / name for name in self._own_receipt().get("files", {})]
        links = (path for path in self.libraries.rglob("*") if path.is_symlink())
        inward = (path for path in links if path.resolve().is_relative_to(self.libraries.resolve()))
        return sorted({*listed, *inward, self.receipt.path}) if listed else []

    def keep_additions(self) -> Path | None:
        """Copies what someone added to our release, and returns where to."""
        ours = set(self.installed_files())
        added = [p for p in self.libraries.rglob("*") if not (p in ours or p.is_dir())]
        if not (ours and added):
            return None
        folders = (self.libraries.with_name(f"ollama-kept-{number}") for number in count(1))
        folder = next(path for path in folders if not path.exists())
        for path in added:
            copy = folder / path.relative_to(self.libraries)
            copy.parent.mkdir(parents=True, exist_ok=True)
            run("cp", "--archive", path, copy, timeout=None)
        return folder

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
        if not self.has_previous:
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
        if self.has_previous:
            # In one step: half a previous release must never be restored.
            doomed = self.previous.prefix.with_name("ollama-discarded")
            shutil.rmtree(doomed, ignore_errors=True)
            shutil.rmtree(self.previous.prefix.rename(doomed))

    def _obstacle(self) -> str | None:
        """Why another release must not be installed here."""
        if self.previous.prefix.exists() and not self.has_previous:
            return (
                f"An install sets the old release aside in {self.previous.prefix}, but that holds "
                "files that no run put there. Rename it, and run again."
            )
        if blob := next(self.libraries.glob("**/blobs/sha256-*"), None):
            return (
                f"An install replaces {self.libraries}, and would delete the models in "
                f"{blob.parent.parent}. Move them, and name their new folder in ollama_models_dir."
            )
        return None

    def _other_copies(self) -> list[str]:
        """In the order that a shell tries them. A link to this one is no other copy."""
        paths = (Path(folder, "ollama") for folder in COMMAND_PATH.split(":"))
        others = (p for p in paths if p.is_file() and p.resolve() != self.binary.resolve())
        return list(dict.fromkeys(str(path.parent.resolve() / path.name) for path in others))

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
    downloads = (
        folder
        for folder in release.prefix.glob("ollama-download-*")
        if re.fullmatch(r"new|\w{8}", folder.name.removeprefix("ollama-download-"))
        and folder.is_dir()
        and all(_DOWNLOADED.fullmatch(path.name) for path in folder.glob("*"))
    )
    return [*downloads, *release.prefix.glob("lib/ollama-discarded")]


def _stamp(path: Path) -> list[int] | None:
    return [path.stat().st_size, int(path.stat().st_mtime)] if path.exists() else None
