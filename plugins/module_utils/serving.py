"""Make a planned model's served name from its source tag, which is in the store by now."""

from itertools import product

from .api import ApiError
from .name_work import NameWork
from .names import Names
from .provenance import FOUND, MADE, UNKNOWN, new_record, origin_of
from .second_server import second_server
from .server import current_server
from .system import Facts, HostError


def serving_action(model: Facts) -> str:
    return f"serve {model['tag']} as {model['serve_as']}"


class Serving(NameWork):
    def require_free_name(self) -> None:
        """The plan checks this too, but only if a server was there to be asked."""
        is_taken = self.served in self.names and self.served not in self.store.ledger.listed
        if is_taken and not self.names.is_replaceable(self.served):
            name = self.model["serve_as"]
            raise HostError(
                f"'{name}' is already the name of another model, which serving under it would "
                f"replace. Choose another `serve_as`, or run `ollama rm {name}`."
            )

    def origin(self) -> str:
        if self.served not in self.names:
            return MADE
        if self.served in self.store.ledger.served:
            return origin_of(self.names, self.store.ledger, self.served)
        sources = {self.tag} | (self.names.parents(self.served) & self.store.ledger.listed)
        is_ours = self.names.is_made_from(self.served, sources, self.model["parameters"])
        return FOUND if is_ours else UNKNOWN

    def run(self, origin: str, *, is_stale: bool = False) -> bool:
        """Whether it is made anew. It `is_stale` if check mode has left out a pull of its tag."""
        if is_stale or not self._is_served():
            self._keep_if_unknown(self.served, origin)
            if self.job.will(serving_action(self.model)):
                self._serve()
            return True
        if self.served not in self.store.ledger.served:  # just what a run would have made
            self._note_served(small_blobs=[])
        return False

    def _note_served(self, small_blobs: list[str]) -> None:
        ledger, source = self.store.ledger, self.names.versions(self.tag)[0]
        record = new_record(self.names, ledger, self.served, MADE)
        ledger.served[self.served] = record | {"source": source.fingerprint, "blobs": small_blobs}

    def _served_blobs(self) -> set[str]:
        small = self.store.small_blobs_of(self.served, self.names.digests(self.served))
        return self.names.files(self.served) | small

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
