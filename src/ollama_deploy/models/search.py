"""Describe a tag, and find the other quants of the same model.

A tag counts as another quant only if it differs in its quant suffix alone from a tag that holds
the named tag's weights. Names mislead: `qwen3:30b` is not the model of `qwen3:30b-a3b-q8_0`.
The same goes for a tag with a prediction head, which has `mtp-` before that suffix.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from ollama_deploy.errors import BadInputError, did_you_mean
from ollama_deploy.models import catalogue, heads, tags
from ollama_deploy.models.description import Description, Variant, shape
from ollama_deploy.models.holdings import Holdings
from ollama_deploy.models.manifest import Manifest
from ollama_deploy.models.names import DEFAULT_HOST, HUGGING_FACE_HOSTS
from ollama_deploy.models.quants import bits_per_weight, known_quant, spelled_quant
from ollama_deploy.models.repository import NotCachedError, Repository
from ollama_deploy.models.variants import read_variant, sketch_variant

_HOW_TO_UPDATE = " Run with -e ollama_update_models=true to replace it."

_Found = dict[str, tuple[str, Manifest]]  # by quant, a tag and its manifest


class QuantSearch:
    """One description of the repository's named tag. `stored` is what a host already holds."""

    def __init__(self, repository: Repository, stored: Holdings) -> None:
        self._repository = repository
        self._name = repository.name
        self._stored = stored
        self._notes: list[str] = []
        self._moved: list[str] = []

    def describe(self, wanted: Sequence[str] | None) -> Description:
        """`wanted` lists the quants asked for: empty for the usual ones, None for no search."""
        tag = self._name.tag
        manifest = self._named_manifest(tag)
        if manifest is None and (spelled := heads.spelled_out(tag)):
            tag, manifest = spelled, self._named_manifest(spelled)
        if manifest is None:
            raise self._no_such_tag()
        named, notes = read_variant(self._repository, tag, manifest)
        self._notes += notes

        pinned = spelled_quant(self._name.tag)
        others: list[Variant] = []
        if wanted is not None and not pinned:
            others = self._other_quants(named, manifest, wanted)
        self._repository.save()
        return Description(
            name=str(self._name),
            variants=(named, *others),
            pinned_quant=pinned,
            moved=tuple(self._moved),
            notes=tuple(dict.fromkeys(self._notes)),
        )

    def _named_manifest(self, tag: str) -> Manifest | None:
        # A host keeps its copy of a tag that its Ollama can no longer pull.
        ask = self._repository.probe if self._held_manifest(tag) else self._repository.manifest
        manifest = self._prefer_held(tag, ask(tag))
        if obstacle := self._repository.obstacle(tag):
            self._notes.append(obstacle)
        return manifest

    def _other_quants(
        self, named: Variant, manifest: Manifest, wanted: Sequence[str]
    ) -> list[Variant]:
        # A host keeps the quant that it holds, so news of the others is not urgent.
        if kept := set(filter(self._held_digest, self._repository.known_tags())):
            sought = set(wanted) - set(map(spelled_quant, kept))
            self._repository.reuse_recent_answers(
                lambda t: t in kept or (spelled_quant(t) in sought and not heads.is_marked(t))
            )
        stems = self._prove_stems(named, manifest)
        former = self._repository.replace_stems(stems)
        quants = [quant for quant in tags.quants_to_probe(wanted) if quant != named.quant]
        found = self._find(stems, quants, manifest) | self._held_before_a_move(former, quants)

        candidates = tags.candidate_quants({named.quant, *found}, wanted)
        held = {quant for quant, (tag, _) in found.items() if self._held_digest(tag)}
        to_read = [found[quant] for quant in found if quant in candidates | held]
        others = []
        read = self._repository.map(lambda entry: read_variant(self._repository, *entry), to_read)
        for variant, notes in read:
            if shape(variant.metadata) == shape(named.metadata):
                others.append(variant)
                self._notes += notes
            else:
                self._notes.append(
                    f"{variant.tag} is not a quant of {named.tag}, since their layers differ in "
                    "number or width. It is left out."
                )
        others += [
            sketch_variant(named, str(self._name.with_tag(tag)), quant, other)
            for quant, (tag, other) in found.items()
            if quant not in candidates | held and tags.may_suggest(quant, wanted)
        ]
        others.sort(key=lambda other: bits_per_weight(other.quant))
        # On Hugging Face, a file that is named so holds a head alone.
        if heads.may_gain_head(named) and self._name.host not in HUGGING_FACE_HOSTS:
            headed = self._find_headed(stems, former, wanted or candidates, manifest)
            seen = {other.weights_digest for _, other in found.values()}
            others += self._read_headed(
                named, manifest, [e for e in headed if e[1].weights_digest not in seen]
            )
        return others

    def _find_headed(
        self, stems: Sequence[str], former: Sequence[str], usable: Collection[str], named: Manifest
    ) -> list[tuple[str, Manifest]]:
        """Only quants that a plan could use are asked for, and any that the host holds."""
        stems, every = heads.marked_stems(stems), tags.quants_to_probe(list(usable))
        guesses = tags.spell_tags(self._name, stems, every)
        held = {quant for tag, quant in guesses.items() if self._held_digest(tag)}
        quants = sorted({*usable, *held}, key=lambda quant: (bits_per_weight(quant), quant))
        found: _Found = {}
        with suppress(NotCachedError):  # an older ollama-deploy never asked
            found = self._find(stems, quants, named)
        return list((found | self._held_before_a_move(heads.marked_stems(former), every)).values())

    def _read_headed(
        self, named: Variant, manifest: Manifest, found: list[tuple[str, Manifest]]
    ) -> Iterator[Variant]:
        """Nobody asked for these, so one that would change more than the speed is left out."""

        def read(entry: tuple[str, Manifest]) -> Variant | str:
            try:
                variant, notes = read_variant(self._repository, *entry)
            except BadInputError as error:
                return f"cannot be read ({error})"
            if not heads.adds_only_a_head(variant, named):
                return f"is not {named.tag} with a prediction head, to judge by their headers"
            lost = [each for each in named.capabilities if each not in variant.capabilities]
            if entry[1].layers_of("system") != manifest.layers_of("system"):
                lost.append("the same system prompt")
            # A host keeps a tag that it holds, whatever has become of the named one.
            if lost and not self._held_digest(entry[0]):
                return f"could draft, but lacks what {named.tag} has: {', '.join(lost)}"
            self._notes += notes
            return variant

        for (tag, _), result in zip(found, self._repository.map(read, found), strict=True):
            if isinstance(result, Variant):
                yield result
            else:
                self._notes.append(f"{self._name.with_tag(tag)} {result}. It is left out.")

    def _prove_stems(self, named: Variant, manifest: Manifest) -> list[str]:
        """The stems under which some quant's tag has the named tag's weights."""
        config = self._repository.config(manifest)
        labels = [named.quant, known_quant(config.file_type or "") or named.quant]
        for stems in self._likely_stems(named, config.model_type):
            guesses = tags.spell_tags(self._name, stems, labels)
            twins = {
                tag: twin.digest
                for tag, twin in self._repository.probe_all(guesses).items()
                if twin and twin.weights_digest == manifest.weights_digest
            }
            if twins:
                # Tags can share weights and differ in template: an equal manifest comes first.
                return tags.stems_of(sorted(twins, key=lambda tag: twins[tag] != manifest.digest))
        return []

    def _likely_stems(self, named: Variant, size_label: str | None) -> Iterator[Sequence[str]]:
        """Stems that might hold the named tag's weights, in rounds from likely to unlikely."""
        yield self._repository.stems()
        yield catalogue.stems_of_tag(self._name)
        yield tags.obvious_stems(self._name)
        if self._name.host in HUGGING_FACE_HOSTS:
            return
        yield tags.guess_stems(self._name, named.metadata, size_label)
        yield tags.stems_of(catalogue.tags_of(self._name))
        if self._name.host != DEFAULT_HOST:
            yield tags.stems_of(self._repository.listed_tags())

    def _find(self, stems: Sequence[str], quants: Sequence[str], named: Manifest) -> _Found:
        guesses = tags.spell_tags(self._name, stems, quants)
        answers = self._repository.probe_all(guesses)
        found: _Found = {}
        seen = {named.weights_digest}  # a registry may answer several names with one file
        for tag, quant in sorted(guesses.items(), key=lambda guess: quants.index(guess[1])):
            if quant in found:
                continue
            if obstacle := self._repository.obstacle(tag):
                self._notes.append(obstacle)
            manifest = self._prefer_held(tag, answers[tag])
            if manifest and manifest.weights and manifest.weights_digest not in seen:
                seen.add(manifest.weights_digest)
                found[quant] = tag, manifest
        return found

    def _held_before_a_move(self, stems: Sequence[str], quants: Sequence[str]) -> _Found:
        """A host given `30b-a3b-q8_0` for `30b` keeps it when `30b` moves to another model."""
        found = {}
        for tag, quant in tags.spell_tags(self._name, stems, quants).items():
            if quant not in found and (held := self._held_manifest(tag)):
                found[quant] = tag, held
                self._notes.append(
                    f"{self._name} has moved to other weights in the registry. The host holds "
                    f"{self._name.with_tag(tag)}, a quant of the earlier ones, and may keep it."
                )
        return found

    def _prefer_held(self, tag: str, upstream: Manifest | None) -> Manifest | None:
        """The version of a tag that the host holds, if it is known; otherwise the registry's."""
        digest = self._held_digest(tag)
        if digest is None or (upstream and self._is_copy_of(upstream, digest)):
            return upstream
        name = self._name.with_tag(tag)
        self._moved.append(name.stored)
        change = f"has moved to {upstream.digest[:12]} in" if upstream else "is gone from"
        held = self._held_manifest(tag)
        if held and upstream and upstream.runner != held.runner:  # as with the children of one list
            change = f"has a different build ({upstream.digest[:12]}) for this Ollama release in"
        note = f"{name} {change} the registry. The host's copy, {digest[:12]}, is kept."
        if not held:
            note += " This machine never read that copy, so the sizes are the new version's."
        if held or upstream:
            self._notes.append(note + (_HOW_TO_UPDATE if upstream else ""))
        return held or upstream

    def _is_copy_of(self, upstream: Manifest, held_digest: str) -> bool:
        """From 0.40, Ollama rewrites some manifests, to a digest that no registry ever gave."""
        return upstream.digest == held_digest or (
            self._stored.blobs.issuperset(blob.digest for blob in upstream.blobs)
            and self._repository.manifest_by_digest(held_digest) is None
        )

    def _held_digest(self, tag: str) -> str | None:
        return self._stored.tags.get(self._name.with_tag(tag).stored)

    def _held_manifest(self, tag: str) -> Manifest | None:
        digest = self._held_digest(tag)
        held = self._repository.manifest_by_digest(digest) if digest else None
        return held if held and held.weights and self._repository.has_header(held.weights) else None

    def _no_such_tag(self) -> BadInputError:
        name = self._name
        if name.host in HUGGING_FACE_HOSTS:
            return BadInputError(
                f"{name} was not found: there is no such repository, or it has no GGUF file of "
                "that quant. Check the repository's list of files."
            )
        known = self._repository.known_tags()
        suggestion = did_you_mean(
            str(name), (str(name.with_tag(tag)) for tag in known if tag != name.tag)
        )
        return BadInputError(
            f"{name} was not found: {name.host} has no such model or tag (HTTP 404). "
            f"Check the name and the tag.{catalogue.suggest(name) or suggestion}"
        )
