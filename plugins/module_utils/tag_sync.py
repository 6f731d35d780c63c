"""Bring a planned model's source tag into the store, whole. `serving.py` then names it."""

from functools import cached_property

from .name_work import NameWork
from .provenance import FOUND, MADE, UNKNOWN, new_record, origin_of
from .pull import Pull
from .serving import Serving
from .system import Facts, HostError


class ModelSync(NameWork):
    """From a registry. `own_sync.py` has the other sources."""

    @staticmethod
    def first_actions(model: Facts) -> list[str]:
        return [f"pull {model['tag']}"]

    @cached_property
    def serving(self) -> Serving:
        return Serving(self.model, self.options, self.job, self.checkpoint, self.store, self.names)

    def run(self) -> None:
        if not self.job.check_mode and any(map(self._is_unreadable, (self.tag, self.served))):
            # Such a name cannot say which of the small blobs are its own.
            self._remove_damaged(self.store.small_blobs())
        # Before a pull, after which the served name could no longer be compared with its source.
        tag_origin, served_origin = self._tag_origin(), self.serving.origin()
        self.store.ledger.listed |= {self.tag, self.served}
        if reason := self._reason_to_pull():
            self._keep_if_unknown(self.tag, tag_origin)
            if self.job.will(f"{reason} {self.model['tag']}"):
                self._pull(tag_origin)
        elif self.names.versions(self.tag):
            self._note_tag(tag_origin)
        is_stale = bool(reason and self.job.check_mode)
        is_new = self.serving.run(served_origin, is_stale=is_stale)
        if is_new and tag_origin == UNKNOWN and self.model["digest"] and not reason:
            self.job.notes.append(
                f"{self.model['serve_as']} is made from the stored {self.model['tag']}, which "
                "may differ from the registry's. To serve the registry's, rename that one with "
                "`ollama cp` and `ollama rm`, and run again."
            )

    def _tag_origin(self) -> str:
        ledger = self.store.ledger
        if self.tag not in self.names:
            return MADE  # as it is about to be
        origin = origin_of(self.names, ledger, self.tag)
        if origin == UNKNOWN and self.model["digest"] in self.names.digests(self.tag):
            # The first release listed its tags and kept no record of them.
            return MADE if self.tag in ledger.listed - ledger.tags.keys() else FOUND
        return origin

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
