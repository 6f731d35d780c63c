"""Which things in the store are Ollama's, and whether the service's user has the run of them."""

import os
import pwd
import re
from pathlib import Path

from .layout import SERVICE_HOME
from .store import Store
from .system import attempt

# Those that known releases make as they need them. We never read what is in any but the first.
FOLDERS = ("blobs", "manifests", "manifests-v2", "metadata")
# Keeps Ollama from removing an empty folder, in a place where it could not make that again.
PLACEHOLDER = ".ollama-deploy-keep"


def find_user(name: str) -> pwd.struct_passwd | None:
    """A unit's User= may be a number."""
    return next((user for user in pwd.getpwall() if name in (user.pw_name, str(user.pw_uid))), None)


def may(user: str, test: str, path: Path) -> bool:
    return attempt("runuser", "-u", user, "--", "test", test, path).returncode == 0


def own_folders(store: Store) -> list[Path]:
    return sorted(path for path in store.root.glob("*") if path.is_dir() and _is_ollamas(path))


def folders_in_use(store: Store) -> list[str]:
    return [path.name for path in own_folders(store) if any(path.glob("[!.]*"))]


def _is_ollamas(folder: Path) -> bool:
    if folder.name == "metadata":  # Anyone might have one. Ollama names its files by digest.
        names = {path.name for path in folder.glob("*")} - {PLACEHOLDER}
        return all(re.search(r"[0-9a-f]{64}|\.tmp$", name) for name in names)
    return re.fullmatch(r"blobs|manifests(-v\d+)?", folder.name) is not None


def is_shared(store: Store) -> bool:
    """A folder that also holds other things keeps its owner."""
    own = {*own_folders(store), store.ledger.file, store.root / "lost+found"}
    return not own.issuperset(store.root.glob("*"))


def missing_placeholders(store: Store, owner: pwd.struct_passwd) -> list[Path]:
    """In a shared folder that it cannot write, Ollama needs its own folders made for it."""
    if not is_shared(store) or may(owner.pw_name, "-w", store.root):
        return []
    folders = [store.root / name for name in FOLDERS[1:]]
    wanted = [path / PLACEHOLDER for path in folders if not path.exists() or _is_ollamas(path)]
    return [path for path in wanted if not path.exists()]


def foreign_files(store: Store, owner: pwd.struct_passwd) -> list[Path]:
    """Ollama's own files that someone else owns. A link counts as itself, not as its target."""
    if owner.pw_uid == 0:  # which needs to own nothing
        return []
    home = Path(owner.pw_dir)
    # Ollama keeps its key under its home even when the models are elsewhere.
    files = [home / ".ollama", *home.glob(".ollama/id_ed25519*")]
    files += [home] * (home == SERVICE_HOME)  # which may be left from an earlier user of that name
    files += [store.ledger.file] if is_shared(store) else [store.ledger.file, store.root.resolve()]
    for top in own_folders(store):
        for folder, _, names in os.walk(top.resolve()):
            files += [Path(folder), *(Path(folder, file) for file in names)]
    return [file for file in files if _owner_of(file) not in (None, owner.pw_uid)]


def _owner_of(path: Path) -> int | None:
    try:
        return path.lstat().st_uid
    except FileNotFoundError:  # A running server's files come and go.
        return None


def is_ready(store: Store, user: str) -> bool:
    owner = find_user(user)
    if owner is None or foreign_files(store, owner) or missing_placeholders(store, owner):
        return False
    return may(owner.pw_name, "-w", store.root / "blobs")
