"""The way back to the server that worked. Whoever is about to write takes the checkpoint.

It holds copies of the configuration files. The installer sets the old release aside, and the server
keeps a copy of each model name that is replaced. Such a copy shares its files with the original, so
it takes no room, and it keeps Ollama from removing those files.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from .api import Api, ApiError
from .drain import Drain
from .firewall import make_way_for_older_rules, sync_firewall
from .layout import DROP_IN
from .names import COPY_PREFIX, Names
from .ownership import folders_in_use, newer_folders_in_use
from .preload_unit import sync_preloader
from .provenance import keep_edits
from .release import Release
from .server import current_server, inspect_server, names_at, other_route, restart, retire
from .service import changed_since_start, restored_mark
from .store import Store, sparing_downloads
from .stored import CHECKPOINT_FOLDER as FOLDER
from .stored import CHECKPOINT_INDEX as INDEX
from .system import Facts, read_text, run, write_file
from .unit_files import read_unit

NO_PRUNING = """
# Added by ollama-deploy: this release would delete the files of models that a newer one wrote.
[Service]
Environment=OLLAMA_NOPRUNE=1
"""


class Checkpoint:
    """One that a dead run left is kept, since it is the last state known to work."""

    def __init__(self, files: list[Path], route: str, url: str, store: str) -> None:
        self._files, self._route, self._url, self._store = files, route, url, store
        self._index = INDEX.read()
        self._is_due = not self._index
        self.is_inherited = self.has_server_change  # from a dead run, or from a trial

    @property
    def has_server_change(self) -> bool:
        return bool(self._index.get("server_changed"))

    @property
    def saved_names(self) -> set[str]:
        return set(self._index.get("names", ()))

    def before_server_change(self) -> None:
        """Call before changing a configuration file, the release or the service."""
        self._take()
        if self._index:
            self._index["server_changed"] = True
            INDEX.write(self._index)

    def before_replacing(self, names: Names, wanted: Iterable[str]) -> None:
        """Call before a model name is replaced. A name's first copy is the one that is kept."""
        for name in wanted:
            if name in names and self._take() and name not in self._index.setdefault("names", {}):
                copy = COPY_PREFIX + names.all()[name][:16]
                names.copy(name, copy)
                ledger = Store(self._store).ledger
                records = {"tag": ledger.tags.get(name, {}), "served": ledger.served.get(name, {})}
                self._index["names"][name] = {"as": names.spelling(name), "copy": copy, **records}
                INDEX.write(self._index)

    def before_release_change(self, wanted: Iterable[str]) -> None:
        """The next release may list other names, or make copies that this one cannot read."""
        self.before_server_change()
        if self._index and (names := self._saved_servers_names()):
            with suppress(OSError, ApiError):  # The store may be about to be mended.
                _note_names(names, Store(self._store))
                self.before_replacing(names, wanted)

    def roll_back(self, drain: Drain) -> str | None:
        """Returns how the server now stands, or None if there was nothing to undo."""
        if not self._index:
            return None
        state, kept = "the models are as they were", []
        # Both releases put the names back, since each may keep them where the other does not look.
        if failed := names_at(self._route, self._url, self._index["store"]):
            with suppress(OSError, ApiError):  # This is the server that has just failed.
                _note_names(failed, Store(self._index["store"]))
                ledger = Store(self._index["store"]).ledger
                kept = keep_edits(failed, ledger, self._index.get("names", {}))
                self._restore_names(failed)
                if not self._index["running"]:
                    discard_copies(failed, free_files=False)
        if self._index.get("server_changed", True):
            state = self._restore_server(drain)
        if names := self._saved_servers_names():
            self._restore_names(names)
            discard_copies(names, free_files=False)
            if failed and (hidden := failed.missing_from(names)):
                state += (
                    f". Until it is upgraded, it does not see {', '.join(hidden)}, which the newer "
                    "release wrote"
                )
        if self._index.get("names"):
            with suppress(OSError):
                self._restore_ledger()
        self.discard()
        return ". ".join([state, *(note.rstrip(".") for note in kept)])

    def discard(self) -> None:
        INDEX.path.unlink(missing_ok=True)
        shutil.rmtree(FOLDER, ignore_errors=True)
        self._index = {}
        if not (release := Release.current()).unfinished.exists():
            release.discard_previous()

    def _take(self) -> bool:
        """Returns whether there is a way back. A bare host has nothing to go back to."""
        if self._is_due:
            self._is_due = False
            self.discard()  # what a crash left of an earlier one
            server, unit = current_server(), read_unit()
            release = Release.current().facts()
            is_installed = unit.exists and release["version"] and not release["damage"]
            if server.pid or server.in_container or is_installed:
                present = [str(path) for path in self._files if path.exists()]
                copies = {path: str(number) for number, path in enumerate(present)}
                FOLDER.mkdir(mode=0o700, parents=True)
                for path, name in copies.items():
                    _copy(Path(path), FOLDER / name)
                index: Facts = {"copies": copies, "route": server.route, "store": self._store}
                index |= {"url": server.url() or self._url, "server_changed": False}
                index |= {"running": bool(server.pid), "enabled": server.enabled}
                index["folders"] = folders_in_use(Store(self._store))
                # A rollback spares this process, unless it is due a restart anyway. A container is
                # never spared, since reloading systemd can take its GPU.
                if not (
                    server.in_container or server.needs_reload or changed_since_start(server, [])
                ):
                    index["run_id"] = server.run_id
                INDEX.write(index)
                self._index = index
        return bool(self._index)

    def _saved_servers_names(self) -> Names | None:
        return names_at(self._index["route"], self._index["url"], self._index["store"])

    def _restore_names(self, names: Names) -> None:
        for name, saved in self._index.get("names", {}).items():
            if saved["copy"] in names and names.digests(saved["copy"]) != names.digests(name):
                replaced = names.versions(name)
                names.copy(saved["copy"], saved["as"])
                names.unload_if_outdated(name, replaced)

    def _restore_ledger(self) -> None:
        """A name that differs from its record would be taken for one that the user has made."""
        store = Store(self._index["store"])
        for name, saved in self._index["names"].items():
            for kind, records in (("tag", store.ledger.tags), ("served", store.ledger.served)):
                records.pop(name, None)
                if saved.get(kind):
                    records[name] = saved[kind]
        store.save_ledger()

    def _restore_server(self, drain: Drain) -> str:
        index = self._index
        route, store = index["route"], Store(index["store"])
        if (rival := inspect_server(other_route(route))).in_use:
            with drain(rival):
                retire(rival)
        Release.current().restore()
        for path in self._files:
            if str(path) not in index["copies"]:
                path.unlink(missing_ok=True)
        for original, name in index["copies"].items():
            _copy(FOLDER / name, Path(original))
        # The old release cannot see the names in a folder that the new one has brought into use.
        unseen = newer_folders_in_use(store).difference(index.get("folders", ()))
        is_guarded = bool(unseen) and route == "native" and _forbid_pruning()
        make_way_for_older_rules(drain(current_server()))
        server = inspect_server(route)
        run("systemctl", "enable" if index["enabled"] else "disable", server.unit)
        run("systemctl", "daemon-reload")
        if index["running"]:
            api = Api(index["url"])
            if server.pid and server.run_id == index.get("run_id") and api.version(timeout=60):
                restored_mark(server).touch()
            else:
                with drain(server), sparing_downloads(store):
                    server = restart(route, api)
            own = next(found for found in server.listeners() if found["ours"])
            where = f"{own['address']} port {own['port']}"
            state = f"Ollama {api.version()} is running as before, on {where}"
        else:
            run("systemctl", "stop", server.unit)
            state = "Ollama is stopped, as it was before"
        sync_firewall(check_mode=False)
        sync_preloader()
        return state + ". OLLAMA_NOPRUNE=1 was added, to keep every model's files" * is_guarded


def discard_copies(names: Names, *, free_files: bool) -> bool:
    """Returns whether files were freed. Only a server that sees every name may judge them."""
    lasting = {digest: name for name, digest in names.lasting().items()}
    freed = False
    for copy, digest in names.all().items():
        if not copy.startswith(COPY_PREFIX) or not lasting:
            continue
        if digest not in lasting and free_files:
            freed = True
        elif digest not in lasting:
            # Overwriting a name frees nothing, and nor does deleting a duplicate.
            names.copy(next(iter(lasting.values())), copy)
        names.delete(copy)
    return freed


def _note_names(names: Names, store: Store) -> None:
    store.note(names)
    store.save_ledger()


def _copy(source: Path, target: Path) -> None:
    status = source.stat()
    write_file(target, source.read_bytes(), status.st_mode & 0o777)
    os.chown(target, status.st_uid, status.st_gid)


def _forbid_pruning() -> bool:
    """Returns whether the restored unit needed that. The next run rewrites the drop-in."""
    if read_unit().environment.get("OLLAMA_NOPRUNE") == "1":
        return False
    write_file(DROP_IN, read_text(DROP_IN) + NO_PRUNING)
    return True
