"""Bring each planned model into the store, whole, under its served name."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import product

from . import processes
from .api import Api, ApiError
from .checkpoint import Checkpoint
from .jobs import Job
from .names import Names
from .provenance import FOUND, MADE, UNKNOWN, keep_aside, new_record, origin_of
from .pull import Pull
from .second_server import second_server
from .server import current_server, inspect_server
from .store import Store
from .system import Facts, HostError, use_proxies_of


def sync_models(job: Job, plan: Facts, checkpoint: Checkpoint) -> None:
    store, api, server = Store(plan["store"]), Api(plan["url"]), inspect_server(plan["route"])
    if not (server.uses_store(store.root) and api.version(timeout=60)):
        if not job.check_mode:
            raise HostError(
                f"No server at {plan['url']} is using the store {store.root}. "
                "Run with the `server` tag, which starts one."
            )
        for model in plan["models"]:  # Check mode has started no server, so it goes by the ledger.
            if not {model["stored_tag"], model["stored_serve_as"]} <= store.ledger.listed:
                job.actions += [f"pull {model['tag']}", _serving(model)]
        return
    use_proxies_of(processes.environment(server.pid))
    if plan["pulling"]["full_check"]:
        store.ledger.blobs.clear()
    names = Names(api)
    syncs = [ModelSync(m, plan["pulling"], job, checkpoint, store, names) for m in plan["models"]]
    for sync in syncs:
        sync.require_free_name()
    for sync in syncs:
        try:
            sync.run()
        finally:
            if not job.check_mode:
                with suppress(OSError):  # A full disk has a better message on its way.
                    store.save_ledger()


def _serving(model: Facts) -> str:
    return f"serve {model['tag']} as {model['serve_as']}"


@dataclass
class ModelSync:
    model: Facts
    options: Facts
    job: Job
    checkpoint: Checkpoint
    store: Store
    names: Names

    def __post_init__(self) -> None:
        self.tag, self.served = self.model["stored_tag"], self.model["stored_serve_as"]

    def require_free_name(self) -> None:
        """The plan checks this too, but only if a server was there to be asked."""
        is_taken = self.served in self.names and self.served not in self.store.ledger.listed
        if is_taken and not self.names.is_replaceable(self.served):
            name = self.model["serve_as"]
            raise HostError(
                f"'{name}' is already the name of another model, which serving under it would "
                f"replace. Choose another `serve_as`, or run `ollama rm {name}`."
            )

    def run(self) -> None:
        if not self.job.check_mode and any(map(self._is_unreadable, (self.tag, self.served))):
            # Such a name cannot say which of the small blobs are its own.
            self._remove_damaged(self.store.small_blobs())
        # Before a pull, after which the served name could no longer be compared with its source.
        tag_origin, served_origin = self._tag_origin(), self._served_origin()
        self.store.ledger.listed |= {self.tag, self.served}
        if reason := self._reason_to_pull():
            self._keep_if_unknown(self.tag, tag_origin)
            if self.job.will(f"{reason} {self.model['tag']}"):
                self._pull(tag_origin)
        elif self.names.versions(self.tag):
            self._note_tag(tag_origin)
        if (reason and self.job.check_mode) or not self._is_served():
            self._keep_if_unknown(self.served, served_origin)
            if self.job.will(_serving(self.model)):
                self._serve()
            if tag_origin == UNKNOWN and self.model["digest"] and not reason:
                self.job.notes.append(
                    f"{self.model['serve_as']} is made from the stored {self.model['tag']}, which "
                    "may differ from the registry's. To serve the registry's, rename that one with "
                    "`ollama cp` and `ollama rm`, and run again."
                )
        elif self.served not in self.store.ledger.served:  # just what a run would have made
            self._note_served(small_blobs=[])

    def _tag_origin(self) -> str:
        ledger = self.store.ledger
        if self.tag not in self.names:
            return MADE  # as it is about to be
        origin = origin_of(self.names, ledger, self.tag)
        if origin == UNKNOWN and self.model["digest"] in self.names.digests(self.tag):
            # The first release listed its tags and kept no record of them.
            return MADE if self.tag in ledger.listed - ledger.tags.keys() else FOUND
        return origin

    def _served_origin(self) -> str:
        if self.served not in self.names:
            return MADE
        if self.served in self.store.ledger.served:
            return origin_of(self.names, self.store.ledger, self.served)
        sources = {self.tag} | (self.names.parents(self.served) & self.store.ledger.listed)
        is_ours = self.names.is_made_from(self.served, sources, self.model["parameters"])
        return FOUND if is_ours else UNKNOWN

    def _keep_if_unknown(self, name: str, origin: str) -> None:
        if origin == UNKNOWN and name in self.names:
            keep_aside(self.job, self.names, self.store.ledger, name)

    def _note_tag(self, origin: str, *, is_new: bool = False) -> None:
        ledger = self.store.ledger
        record = new_record(self.names, ledger, self.tag, origin)
        if is_new:
            ledger.tags.pop(self.tag, None)
        if self.model["digest"] and self._is_as_planned():
            record["digest"] = self.model["digest"]  # the registry's, whatever Ollama made of it
        record["files"] = sorted(self.names.versions(self.tag)[-1].files)
        ledger.tags[self.tag] = record
        ledger.served.pop(self.tag, None)

    def _note_served(self, small_blobs: list[str]) -> None:
        ledger, source = self.store.ledger, self.names.versions(self.tag)[0]
        record = new_record(self.names, ledger, self.served, MADE)
        ledger.served[self.served] = record | {"source": source.fingerprint, "blobs": small_blobs}

    def _is_unreadable(self, name: str) -> bool:
        was_stored = name in self.names or name in self.store.ledger.listed
        return was_stored and not self.names.versions(name)

    def _reason_to_pull(self) -> str | None:
        if self.tag not in self.names:
            reason, state = "pull", "cannot be read by this release of Ollama"
        elif not self.names.versions(self.tag) or self._damaged(self._tag_blobs()):
            reason, state = "repair", "is damaged"
        elif self.model["is_held"] and not self._is_as_planned():
            # Each layout has its own entry for a name, and an upgrade can bring an old one back.
            reason, state = "restore", "is an earlier version under this release of Ollama"
        else:
            return "update" if self.options["update"] and not self._is_as_planned() else None
        if self.model["moved"]:
            raise HostError(
                f"The stored {self.model['tag']} {state}, and the registry would now give other "
                "files for it. Run with -e ollama_update_models=true to take those."
            )
        return reason

    def _is_as_planned(self) -> bool:
        """A digest is not enough: Ollama rewrites a manifest to convert it, or for old releases."""
        planned = self.model["digest"]
        if planned is None or planned in self.names.digests(self.tag):
            return True
        record = self.store.ledger.tags.get(self.tag)
        if record and self.names.still_holds(self.tag, record):
            return bool(record["digest"] == planned)
        return self._has_planned_files() and self.store.has_all(self.model["blobs"])

    def _has_planned_files(self) -> bool:
        planned = set(self.model["blobs"])
        return any(planned.issuperset(found.files) for found in self.names.versions(self.tag))

    def _tag_blobs(self) -> set[str]:
        """The API names only the large files. The registry's manifest names the rest."""
        is_planned = self.model["digest"] in self.names.digests(self.tag)
        planned = (blob for blob in self.model["blobs"] if is_planned or self.store.stamp(blob))
        return self.names.files(self.tag).union(planned)

    def _served_blobs(self) -> set[str]:
        small = self.store.small_blobs_of(self.served, self.names.digests(self.served))
        return self.names.files(self.served) | small

    def _damaged(self, digests: Iterable[str]) -> list[str]:
        return [digest for digest in digests if not self.store.is_sound(digest, self.job)]

    def _remove_damaged(self, digests: Iterable[str]) -> bool:
        """Ollama writes only the blobs that are absent, so a bad one has to go first."""
        damaged = self._damaged(digests)
        with self.store.writing():
            for digest in damaged:
                self.store.blob(digest).unlink(missing_ok=True)
        return bool(damaged)

    def _make_way_for(self, name: str) -> None:
        """A runner is addressed by name, so once the name moves on it cannot be unloaded."""
        self.checkpoint.before_replacing(self.names, [name])
        for running in self.names.running(name):
            with suppress(ApiError):  # It refuses a model whose files are damaged.
                self.names.unload(running)

    def _pull(self, origin: str) -> None:
        self._make_way_for(self.tag)
        self._remove_damaged(self._tag_blobs())
        # Twice, because a pull adopts unchecked any blob that an interrupted one left behind.
        for _try in range(2):
            stall_seconds = self.options["stall_seconds"]
            pull = Pull(self.names.api, self.store, self.model, stall_seconds, self.job)
            pulled = pull.run(self.options["tries"])
            self.names.refresh()
            was_damaged = self._remove_damaged(pulled | self._tag_blobs())
            if not was_damaged and self.names.versions(self.tag):
                break
        else:
            raise HostError(
                f"{self.model['tag']} is damaged after two pulls into {self.store.root}. "
                "Check the host's disk."
            )
        # An update of a tag that someone else pulled is still theirs to remove.
        self._note_tag(FOUND if origin == FOUND else MADE, is_new=True)
        if self.model["blobs"] and not self._has_planned_files():
            raise HostError(
                f"{self.model['tag']} changed in the registry after it was sized, so it is not "
                "served. Run again, to plan for the one that was pulled."
            )

    def _is_served(self) -> bool:
        versions, sources = self.names.versions(self.served), self.names.versions(self.tag)
        planned, pairs = self.model["parameters"], list(product(versions, sources))
        return (
            all(version.is_set_as_planned(source, planned) for version, source in pairs)
            and (
                any(version.is_made_from(source, planned) for version, source in pairs)
                or self._is_as_created()
            )
            and not self._damaged(self._served_blobs())
        )

    def _is_as_created(self) -> bool:
        """What Ollama changed of its own accord, at the time or by converting it, is not drift."""
        made = self.store.ledger.served.get(self.served)
        sources = [source.fingerprint for source in self.names.versions(self.tag)]
        return bool(
            made and made["source"] in sources and self.names.still_holds(self.served, made)
        )

    def _create(self) -> list[str]:
        """Returns the new name's small blobs: Ollama writes or touches each one that it uses."""
        store = self.store
        before = {digest: store.stamp(digest) for digest in store.small_blobs()}
        with store.keeping_trust():
            try:
                self._create_through(self.names)
            except ApiError as error:
                if not str(error).startswith("chtimes "):
                    raise
                self._create_as_owner(error)
        return sorted(d for d in store.small_blobs() if store.stamp(d) != before.get(d))

    def _create_through(self, names: Names) -> None:
        names.create(self.model["serve_as"], self.model["tag"], self.model["parameters"])

    def _create_as_owner(self, refusal: HostError) -> None:
        """Ollama sets the times of a new name's files, which takes owning them, or CAP_FOWNER.

        The service owns nothing on a share with one fixed owner, nor a person's linked weights.
        """
        try:
            with second_server(current_server(), may_set_times=True) as names:
                # The service may have mounts of its own. Its failed try may have left the name.
                differing = names.all().items() ^ self.names.all().items()
                if all(name == self.served for name, _digest in differing):
                    self._create_through(names)
                    # Newer servers list names from memory. This copies nothing, but has it read.
                    self.names.copy(self.model["serve_as"], self.model["serve_as"])
                    return
        except HostError as error:
            refusal = error
        raise HostError(
            f"Could not create {self.model['serve_as']}: {refusal}. Ollama must own a model's "
            "files to make a name from them. Give them to the service's user, on the file server "
            "or in the mount's options, or set ollama_models_dir to another folder."
        ) from refusal

    def _serve(self) -> None:
        model = self.model
        self._make_way_for(self.served)
        self._remove_damaged(self._served_blobs())
        if self._remove_damaged(small_blobs := self._create()):  # It adopted a bad one.
            small_blobs = self._create()
        versions, source = self.names.versions(self.served), self.names.versions(self.tag)[0]
        if not (versions and versions[0].has_parameters(model["parameters"])):
            raise HostError(
                f"Ollama created {model['serve_as']}, but it does not show the parameters "
                f"{model['parameters']} for it. Run with -e ollama_full_check=true; if that fails "
                "too, pin another ollama_version."
            )
        created = versions[0]
        self._note_served(small_blobs)
        if created.has_renderer_unlike(source):
            self.job.notes.append(
                f"{model['serve_as']} does not use the chat template that came with "
                f"{model['tag']}: Ollama replaced it with its own renderer, {created.renderer}."
            )
