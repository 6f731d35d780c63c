"""Make a planned model's served name from its source tag, which is in the store by now.

The name is the tag with the plan's `parameters`, and with what the user asked for in `own`.
"""

import re
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import product, takewhile

from .api import ApiError
from .contents import Contents, digest_of
from .jobs import Job
from .name_work import NameWork
from .names import Names
from .provenance import FOUND, MADE, UNKNOWN, new_record, origin_of
from .server import Server, current_server
from .store import Store
from .system import Facts, HostError

_SWITCH_IS_ON = re.compile(r'msg="server config".*\bOLLAMA_PARALLEL_HYBRID:true\b')


def serving_action(model: Facts) -> str:
    return f"serve {model['tag']} as {model['serve_as']}"


def mend_converted(job: Job, names: Names, server: Server, root: str, model: Facts) -> None:
    """Ollama's conversion gives some families a renderer, and every model its own label again."""
    own, served, name = model.get("own", {}), model["stored_serve_as"], model["serve_as"]
    for converted in names.versions(served)[:1]:
        _require_template(model, converted)
        if not _lacks_label(converted, own, server):
            return
        job.will(f"label the converted {name} as {own['family']}")
        store = Store(root)
        store.note(names)  # so that the copy's second name is known as ours, and is deleted
        with store.keeping_trust():
            names.create(name, name, {}, info={"model_family": own["family"]})
        if record := store.ledger.served.get(served):
            record |= new_record(names, store.ledger, served, MADE) | {"blobs": []}
        store.save_ledger()


def _lacks_label(version: Contents, own: Facts, server: Server) -> bool:
    return own.get("family", version.family) != version.family and not frees_slots(server)


def frees_slots(server: Server) -> bool:
    """Whether it has a switch of its own that makes a label needless, and says that it is on."""
    start = takewhile(lambda line: "[GIN]" not in line, server.read_log())
    return any(map(_SWITCH_IS_ON.search, start))


def _require_template(model: Facts, version: Contents) -> None:
    if not version.ignores(model.get("own", {}).get("template", "")):
        return
    instead, remedy = f"its own renderer, {version.renderer}", "Remove that option."
    if not version.renderer:
        instead = "the one in the GGUF, which offers more"
        remedy = "Set OLLAMA_GO_TEMPLATE: 1 in ollama_environment, or remove that option."
    raise HostError(
        f"Ollama would ignore the `template` of {model['serve_as']}, and use {instead}. {remedy}"
    )


class Serving(NameWork):
    @cached_property
    def own(self) -> Facts:
        return dict(self.model.get("own", {}))

    @cached_property
    def parameters(self) -> Facts:
        return dict(self.model["parameters"] | self.own.get("parameters", {}))

    @cached_property
    def own_mark(self) -> Facts:
        """For the ledger, by which an option is seen to have been removed."""
        return {"own": digest_of(self.own)} if self.own else {}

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
        return FOUND if is_ours or self._is_as_asked() else UNKNOWN

    def run(self, origin: str, *, is_stale: bool = False) -> bool:
        """Whether it is made anew. It `is_stale` if check mode has left out a pull of its tag."""
        if is_stale or not self._is_served():
            self._keep_if_unknown(self.served, origin)
            if self.job.will(serving_action(self.model)):
                self._serve()
            return True
        if self.served not in self.store.ledger.served:  # just what a run would have made
            self._note_served(small_blobs=[])
        elif "tag" in (made := self.store.ledger.served[self.served]):
            made["tag"] = self.tag  # The plan may have moved to another tag with the same contents.
        return False

    def _note_served(self, small_blobs: list[str]) -> None:
        ledger, source = self.store.ledger, self.names.versions(self.tag)[0]
        record = new_record(self.names, ledger, self.served, MADE)
        record |= {"tag": self.tag, "source": source.fingerprint, "blobs": small_blobs}
        ledger.served[self.served] = record | self.own_mark

    def _served_blobs(self) -> set[str]:
        small = self.store.small_blobs_of(self.served, self.names.digests(self.served))
        return self.names.files(self.served) | small

    def _pairs(self) -> list[tuple[Contents, Contents]]:
        return list(product(self.names.versions(self.served), self.names.versions(self.tag)))

    def _is_served(self) -> bool:
        made = self.store.ledger.served.get(self.served, self.own_mark)
        return (
            made.get("own") == self.own_mark.get("own")
            and all(self._has_settings(version, source) for version, source in self._pairs())
            and (self._is_as_asked() or self._is_as_created())
            and not self._damaged(self._served_blobs())
        )

    def _has_settings(self, version: Contents, source: Contents) -> bool:
        is_labelled = version.family == f"{source.family}-parallel"
        return (
            version.is_set_as_planned(source, self.parameters)
            and not version.ignores(self.own.get("template", ""))
            and (
                not _lacks_label(version, self.own, current_server())
                if "family" in self.own
                else not is_labelled
            )
        )

    def _is_as_asked(self) -> bool:
        system, template = self.own.get("system", ""), self.own.get("template", "")
        return any(
            version.is_created_as(source, system, self.parameters, template)
            for version, source in self._pairs()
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
                self._create_owning(self.model["serve_as"], self._create_through)
            except ApiError as error:
                if str(error).startswith("template error: "):
                    raise HostError(
                        f"Ollama cannot parse the `template` of {self.model['serve_as']}: "
                        f"{re.sub('^template error: (template: )?:?', 'line ', str(error))}. "
                        "Correct it in ollama_models."
                    ) from error
                raise
        return sorted(d for d in store.small_blobs() if store.stamp(d) != before.get(d))

    def _create_through(self, names: Names) -> None:
        more = {key: self.own[key] for key in self.own.keys() & {"system", "template"}}
        if "family" in self.own and not frees_slots(current_server()):
            more["info"] = {"model_family": self.own["family"]}
        create = partial(names.create, self.model["serve_as"], self.model["tag"], self.parameters)
        create(**more)
        template, versions = more.get("template", ""), names.versions(self.served)
        # From 0.30 the GGUF's template wins if it offers more, unless the name has a parser. This
        # one changes no text, but would keep Ollama from finding tool calls and thoughts in it.
        has_lost = any(version.ignores(template) and not version.renderer for version in versions)
        if has_lost and not re.search(r"\.(Tools|Thinking)\b", template):
            create(**more, parser="passthrough")

    def _serve(self) -> None:
        model, earlier = self.model, self.names.versions(self.served)
        if self._can_stay_loaded():
            self.checkpoint.before_replacing(self.names, [self.served])
        else:
            self._make_way_for(self.served)
        self._remove_damaged(self._served_blobs())
        if self._remove_damaged(small_blobs := self._create()):  # It adopted a bad one.
            small_blobs = self._create()
        versions = self.names.versions(self.served)
        if not (versions and versions[0].has_parameters(self.parameters)):
            raise HostError(
                f"Ollama created {model['serve_as']}, but it does not show the parameters "
                f"{self.parameters} for it. Run with -e ollama_full_check=true; if that fails "
                "too, pin another ollama_version."
            )
        self._note_served(small_blobs)
        _require_template(model, versions[0])
        self.names.unload_if_outdated(self.served, earlier)
        self.job.notes += self._surprises(versions[0], self.names.versions(self.tag)[0])

    def _can_stay_loaded(self) -> bool:
        """Texts and sampling go with each request, so the runner's clients need not notice."""
        source = self.names.versions(self.tag)[0]
        threads = (source.parameter_values() | self.parameters).get("num_thread", [])
        of_runner = self.model["parameters"] | {"num_thread": threads}
        return any(
            version.files == source.files and version.is_set_as_planned(source, of_runner)
            for version in self.names.versions(self.served)[:1]
        ) and not self._damaged(self._served_blobs())

    def _surprises(self, created: Contents, source: Contents) -> Iterator[str]:
        name = self.model["serve_as"]
        if created.has_renderer_unlike(source):
            yield (
                f"{name} does not use the chat template that came with {self.model['tag']}: "
                f"Ollama replaced it with its own renderer, {created.renderer}."
            )
        has_place = created.renderer or re.search(r"\.System|(?i:messages)", created.template)
        if "system" in self.own and not has_place:
            yield (
                f"The template of {name} has no place for a system prompt, so the model will not "
                "see its `system`. Give it a `template` that uses .System."
            )
