"""The service's user, which things in the store are Ollama's, and giving it the run of them."""

import grp
import os
import pwd
import re
from pathlib import Path

from .jobs import Job
from .layout import KEPT_RELEASE_PREFIX, SERVICE_HOME
from .store import Store
from .system import Facts, HostError, attempt, run

# Those that known releases make as they need them. We never read what is in any but the first.
FOLDERS = ("blobs", "manifests", "manifests-v2", "metadata")
# Keeps Ollama from removing an empty folder, in a place where it could not make that again.
PLACEHOLDER = ".ollama-deploy-keep"


def find_user(name: str) -> pwd.struct_passwd | None:
    """A unit's User= may be a number."""
    return next((user for user in pwd.getpwall() if name in (user.pw_name, str(user.pw_uid))), None)


def account_facts(name: str) -> Facts:
    found = find_user(name)
    return {
        "name": found.pw_name if found else name,
        "exists": found is not None,
        "home": found.pw_dir if found else str(SERVICE_HOME),
        "groups": [group.gr_name for group in grp.getgrall() if name in group.gr_mem],
    }


def ensure_account(job: Job, name: str, groups: list[str]) -> None:
    account = account_facts(name)
    if not account["exists"] and job.will(f"create the user {name}"):
        run("groupadd", "--system", "--force", name)
        home = (f"--home-dir={SERVICE_HOME}", "--create-home")
        run("useradd", "--system", f"--gid={name}", *home, "--shell=/bin/false", name)
    for group in groups:
        if group not in account["groups"] and job.will(f"add {name} to the group {group}"):
            run("groupadd", "--system", "--force", group)
            run("usermod", "--append", f"--groups={group}", name)


def may(user: str, test: str, path: Path) -> bool:
    return attempt("runuser", "-u", user, "--", "test", test, path).returncode == 0


def own_folders(store: Store) -> list[Path]:
    return sorted(path for path in store.root.glob("*") if path.is_dir() and _is_ollamas(path))


def folders_in_use(store: Store) -> list[str]:
    return [path.name for path in own_folders(store) if any(path.glob("[!.]*"))]


def newer_folders_in_use(store: Store) -> set[str]:
    """Those that an older release does not look in."""
    return set(folders_in_use(store)) - {"blobs", "manifests"}


def _is_ollamas(folder: Path) -> bool:
    if folder.name == "metadata":  # Anyone might have one. Ollama names its files by digest.
        names = {path.name for path in folder.glob("*")} - {PLACEHOLDER}
        return all(re.search(r"[0-9a-f]{64}|\.tmp$", name) for name in names)
    return re.fullmatch(r"blobs|manifests(-v\d+)?", folder.name) is not None


def is_shared(store: Store) -> bool:
    """A folder that also holds other things keeps its owner."""
    own = {*own_folders(store), store.ledger_file.path, store.root / "lost+found"}
    own.update(store.root.glob(f"{KEPT_RELEASE_PREFIX}*"))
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
    files += [store.ledger_file.path, *[store.root.resolve()] * (not is_shared(store))]
    for top in own_folders(store):
        for folder, _subfolders, names in os.walk(top.resolve()):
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


def prepare_store(job: Job, store: Store, user: str | None) -> None:
    """Create it, and give it to the service's user, whose uid differs from host to host."""
    owner, blobs = user and find_user(user), store.root / "blobs"
    if owner:
        _require_way_in(store, owner)
    if not blobs.exists() and job.will(f"create the model store {store.root}"):
        blobs.mkdir(parents=True)
    if not owner:  # a container, or a user that check mode has not created
        return
    for placeholder in missing_placeholders(store, owner):
        if job.will(f"create {placeholder.parent}"):
            placeholder.parent.mkdir(exist_ok=True)
            placeholder.touch()
    foreign = foreign_files(store, owner)
    if foreign and job.will(f"give Ollama's files to the user {user}"):
        with store.keeping_trust():
            for file in foreign:
                os.chown(file, owner.pw_uid, owner.pw_gid, follow_symlinks=False)
        store.save_ledger()
    if not job.check_mode:
        _require_write(blobs, owner.pw_name)


def _require_way_in(store: Store, owner: pwd.struct_passwd) -> None:
    root, user, soon_owned = store.root, owner.pw_name, foreign_files(store, owner)
    for parent in [*reversed(root.resolve().parents), *[root] * is_shared(store)]:
        shut = parent.exists() and not parent.stat().st_mode & 0o001
        if shut and parent not in soon_owned and not may(user, "-x", parent):
            raise HostError(
                f"The user {user} cannot enter {parent}, so it cannot reach the store {root}. "
                f"Set ollama_models_dir to a folder outside it, or let that user in yourself: "
                f"setfacl -m u:{user}:x {parent}"
            )


def _require_write(folder: Path, user: str) -> None:
    trial = folder / ".ollama-deploy-write-test"
    written = attempt("runuser", "-u", user, "--", "touch", trial)
    if written.returncode != 0:
        raise HostError(
            f"The user {user} cannot write in {folder}: {written.stdout.strip()}. "
            "Make it writable, or set ollama_models_dir to another folder."
        )
    trial.unlink()
