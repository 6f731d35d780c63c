"""The source tags that no registry has: made from the controller's files, or by the user."""

from .names import Names
from .provenance import MADE, UNKNOWN, origin_of
from .system import Facts, HostError
from .tag_sync import ModelSync
from .upload import Upload

_NO_TEMPLATE = "{{ .Prompt }}"
_IMPORT_SECONDS = 3600  # without a word from Ollama, which may be copying the weights


class OwnSync(ModelSync):
    """A plan made while no server ran goes by what the ledger remembers of the tag."""

    def _require_planned_files(self) -> None:
        if self.names.versions(self.tag) and not self._has_planned_files():
            self.store.remember_shown(self.names)
            raise HostError(
                f"{self.model['tag']} now has other files than the plan was made for. "
                "Run again, to plan for those."
            )

    def _has_planned_files(self) -> bool:
        planned = set(self.model["blobs"])
        return any(planned == set(found.files) for found in self.names.versions(self.tag))

    def _note_in_use(self) -> None:
        if record := self.store.ledger.served.get(self.served):
            record["from"] = self.tag


class StoredSync(OwnSync):
    """The tag is the user's, so it is only read."""

    @staticmethod
    def first_actions(model: Facts) -> list[str]:
        return []

    def run(self) -> None:
        ledger, name = self.store.ledger, self.model["tag"]
        # Ollama would try to pull a name that it lacks, and `Serving` removes damaged files.
        if not self.names.versions(self.tag):
            raise HostError(
                f"Ollama {self.names.release} does not have {name}, which the plan found. If the "
                "run changed the release, keep the newer one. Otherwise create the model again."
            )
        self._require_planned_files()
        if damaged := self._damaged(self.names.files(self.tag)):
            raise HostError(
                f"{name} is damaged, and no run repairs a `stored` model. Delete "
                f"{self.store.blob(damaged[0])}, and create the model again."
            )
        served_origin = self.serving.origin()
        # Even if an earlier run pulled or made it, it is now never pruned.
        ledger.listed -= {self.tag, *self.names.converted_copies(self.tag)}
        ledger.listed.add(self.served)
        for records in (ledger.tags, ledger.served):
            records.pop(self.tag, None)
        self.serving.run(served_origin)
        self._note_in_use()


class FileSync(OwnSync):
    """Some releases rewrite a file as they import it, so the ledger says what a tag came from."""

    @staticmethod
    def first_actions(model: Facts) -> list[str]:
        return [f"send {file['path']}" for file in model["local"]["files"]]

    def run(self) -> None:
        if not self.model["local"]["files"]:  # It was planned from the host's copy.
            self._require_planned_files()
        super().run()
        self._note_in_use()

    def _tag_origin(self) -> str:
        if self.tag not in self.names:
            return MADE
        origin = origin_of(self.names, self.store.ledger, self.tag)
        # Its namespace is ours, and it holds the planned files: only the ledger was lost.
        is_unrecorded = self.tag not in self.store.ledger.tags and self._has_planned_files()
        return MADE if origin == UNKNOWN and is_unrecorded else origin

    def _reason_to_pull(self) -> str | None:
        if self.tag not in self.names:
            return "import"
        if not self.names.versions(self.tag) or self._damaged(self._tag_blobs()):
            return "repair"
        return None if self._is_as_planned() and self._tag_origin() != UNKNOWN else "update"

    def _is_as_planned(self) -> bool:
        record = self.store.ledger.tags.get(self.tag)
        if record and self.names.still_holds(self.tag, record):
            return bool(record["digest"] == self.model["digest"])
        return self._has_planned_files()

    def _tag_blobs(self) -> set[str]:
        return self.names.files(self.tag)

    def _note_tag(self, origin: str, *, is_new: bool = False) -> None:
        super()._note_tag(origin, is_new=is_new)
        sent = {"digest": self.model["digest"], "written": self.model["local"]["written"]}
        self.store.ledger.tags[self.tag] |= sent

    def _pull(self, origin: str) -> None:
        files = self.model["local"]["files"]
        if not files:
            raise HostError(
                f"The host's {self.model['tag']} is damaged or gone, and the controller no longer "
                f"has {' and '.join(self.model['local']['written'])}. Put that back, and run again."
            )
        self._remove_damaged(self._tag_blobs() | self.model["blobs"].keys())
        missing = [file for file in files if not self.store.stamp(file["digest"])]
        self.job.actions[-1:-1] = [f"send {file['path']}" for file in missing]  # before the import
        for file in missing:
            self.job.report(f"send {file['path']}")
            Upload(self.job, self.store, file, self.options["tries"]).run()
            self.store.save_ledger()  # so that it is not hashed again, whatever happens next
        self._make_way_for(self.tag)  # only now, since clients could use it while the files came
        self._import(files)
        self._note_tag(MADE, is_new=True)
        with self.store.writing():
            for file in missing:
                if file["digest"] not in self._tag_blobs():  # Ollama keeps its own copy.
                    self.store.blob(file["digest"]).unlink(missing_ok=True)
        self._note_changes(files)

    def _import(self, files: list[Facts]) -> None:
        tag, paths = self.model["tag"], " and ".join(file["path"] for file in files)
        try:
            with self.store.keeping_trust():
                self._create_owning(tag, lambda names: self._create_through(names, files))
        except HostError as error:
            raise HostError(
                f"Ollama {self.names.release} could not import {paths}: {error}. If the model is "
                "newer than that release, raise ollama_version. The host keeps what was sent."
            ) from error
        self.names.refresh()
        # A release that does not know a kind of projector takes it for the weights.
        if [len(version.files) for version in self.names.versions(self.tag)][:1] != [len(files)]:
            raise HostError(
                f"Ollama {self.names.release} made {tag}, but not with {paths} as its files. "
                "Raise ollama_version, or list the weights alone in `file`."
            )

    def _create_through(self, names: Names, files: list[Facts]) -> None:
        named = {f"{number}.gguf": file["digest"] for number, file in enumerate(files)}
        request = {"model": self.model["tag"], "files": named}
        for message in names.api.stream("/api/create", request, _IMPORT_SECONDS):
            self.job.report(f"importing {self.model['tag']}: {message.get('status', '')}")

    def _note_changes(self, files: list[Facts]) -> None:
        made, path = self.names.versions(self.tag)[0], files[0]["path"]
        if not self._has_planned_files():
            self.job.notes.append(
                f"Ollama rewrote {path} as it imported it. The host keeps only that copy."
            )
        needs_none = made.renderer or self.model["embedding"] or "template" in self.serving.own
        if made.template == _NO_TEMPLATE and not needs_none:
            self.job.notes.append(
                f"Ollama {self.names.release} found no chat template for {path}, so prompts reach "
                f"{self.model['serve_as']} as they are. Give it one with the option `template`."
            )
