"""The service's user, and giving it the run of Ollama's files in the store."""

import grp
import pwd
from pathlib import Path

from .jobs import Job
from .layout import KEPT_RELEASE_PREFIX, SERVICE_HOME
from .store import Store, try_chown
from .store_files import PLACEHOLDER, entries, is_folder, is_ollamas, is_own_folder, own_folders
from .system import Facts, HostError, attempt, run

# Those that known releases make as they need them.
FOLDERS = ("blobs", "manifests", "manifests-v2", "metadata")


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


def folders_in_use(store: Store) -> list[str]:
    return [path.name for path in own_folders(store) if any(path.glob("[!.]*"))]


def newer_folders_in_use(store: Store) -> set[str]:
    """Those that an older release does not look in."""
    return set(folders_in_use(store)) - {"blobs", "manifests"}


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
    wanted = [path / PLACEHOLDER for path in folders if not path.exists() or is_own_folder(path)]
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
    files += [top.resolve() for top in own_folders(store)]

    def is_foreign(path: Path) -> bool:
        return _owner_of(path) not in (None, owner.pw_uid)

    return [*filter(is_foreign, files)] + [
        path
        for top in own_folders(store)
        for path in filter(is_foreign, entries(top))
        if _is_for_the_service(path, top)
    ]


def _is_for_the_service(path: Path, top: Path) -> bool:
    if is_folder(path):  # It must be able to add a name beside the ones that are there.
        return is_ollamas(path, top) or any(is_ollamas(inner, top) for inner in entries(path))
    status = path.lstat()
    # A hard link to a person's own file has one owner under both its names.
    is_borrowed = status.st_nlink > 1 and status.st_mode & 0o004 and status.st_uid >= 1000
    return is_ollamas(path, top) and not (is_borrowed and find_user(str(status.st_uid)))


def _owner_of(path: Path) -> int | None:
    try:
        return path.lstat().st_uid
    except FileNotFoundError:  # A running server's files come and go.
        return None


def is_ready(store: Store, user: str) -> bool:
    owner = find_user(user)
    if owner is None or missing_placeholders(store, owner):
        return False
    if not store.ledger.refuses_chown and foreign_files(store, owner):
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
    if _give_files(job, store, owner):
        job.actions.append(f"give Ollama's files to the user {user}")
    if not job.check_mode:
        _require_write(store, owner.pw_name)


def _give_files(job: Job, store: Store, owner: pwd.struct_passwd) -> bool:
    """Where owners cannot change, it is enough that the service can write."""
    foreign = foreign_files(store, owner)
    if job.check_mode or not foreign:
        return bool(foreign) and not store.ledger.refuses_chown
    with store.keeping_trust():
        given = [try_chown(file, owner.pw_uid, owner.pw_gid) for file in foreign]
    store.ledger.refuses_chown = not all(given)
    _require_write(store, owner.pw_name)
    store.save_ledger()
    return any(given)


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


def _require_write(store: Store, user: str) -> None:
    folder = store.root / "blobs"
    trial = folder / ".ollama-deploy-write-test"
    written = attempt("runuser", "-u", user, "--", "touch", trial)
    if written.returncode != 0:
        raise HostError(
            f"The user {user} cannot write in {folder}: {written.stdout.strip()}. "
            "Make it writable, or set ollama_models_dir to another folder."
        )
    with store.writing():
        trial.unlink()
