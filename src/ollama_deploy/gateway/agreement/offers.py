"""What a host could serve: enough to plan it again elsewhere, with no survey and no secret."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ollama_deploy.deploy.deployment import Deployment
from ollama_deploy.deploy.planning import build_request, describe_situation
from ollama_deploy.deploy.record import digest, read_record
from ollama_deploy.deploy.storage import choose_store
from ollama_deploy.frozen import Frozen
from ollama_deploy.gateway.agreement.terms import Limits, limited
from ollama_deploy.inventory.settings import ModelSettings, Settings
from ollama_deploy.models.description import Description, Variant
from ollama_deploy.models.names import stored_name
from ollama_deploy.sizing.candidates import allowed_variants
from ollama_deploy.sizing.engines import Engine
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.plan import Plan
from ollama_deploy.sizing.planner import plan
from ollama_deploy.sizing.request import PlanRequest, Situation
from ollama_deploy.survey import Survey


class Offer(Frozen):
    gateway: str
    request: PlanRequest
    descriptions: tuple[Description, ...]
    hardware: Hardware
    situation: Situation
    plan: Plan  # with no other host to consider
    first_tags: tuple[str, ...]  # that it would choose with nothing deployed or downloaded
    deployed_tags: frozenset[str]
    unread: dict[str, str]  # by tag, the manifest of a copy whose weights the controller never saw
    tailoring: tuple[dict[str, str], ...]  # for each model, a digest of each part that it has

    def entries(self, host: str) -> Iterator["OfferedModel"]:
        return (OfferedModel(host, self, index) for index in range(len(self.descriptions)))

    def keeps_to(self, limits: Limits, made: Plan) -> bool:
        return all(
            entry.chosen_in(made).weights_id in limits[entry.key]
            for entry in self.entries("")
            if entry.key in limits
        )

    def plan_within(self, limits: Limits) -> Plan:
        descriptions = limited(self.request.models, self.descriptions, limits)
        return plan(self.request, descriptions, self.hardware, self.situation, remedy=False)


class OfferedModel(NamedTuple):
    host: str
    offer: Offer
    number: int

    @property
    def name(self) -> str:
        return self.offer.plan.models[self.number].serve_as

    @property
    def key(self) -> str:
        return stored_name(self.name)

    @property
    def description(self) -> Description:
        return self.offer.descriptions[self.number]

    @property
    def allowed(self) -> list[Variant]:
        request = self.offer.request
        engine = Engine(ollama_version=request.ollama_version)
        return allowed_variants(request.models[self.number], self.description, engine)

    @property
    def own_choice(self) -> Variant:
        return self.chosen_in(self.offer.plan)

    @property
    def first_choice(self) -> Variant:
        return self._tagged(self.offer.first_tags[self.number])

    def chosen_in(self, made: Plan) -> Variant:
        return self._tagged(made.models[self.number].tag)

    def _tagged(self, tag: str) -> Variant:
        return next(variant for variant in self.description.variants if variant.tag == tag)


def make_offer(
    deployment: Deployment, survey: Survey, settings: Settings, descriptions: Sequence[Description]
) -> Offer:
    own, hardware = deployment.plan, deployment.platform.hardware
    store, record = choose_store(survey, settings), read_record(survey)
    request = build_request(survey, settings, own.ollama_version)
    kept = own.choices() if deployment.is_deployed else None
    situation = describe_situation(descriptions, settings, store, deployment.installation, kept)
    first = plan(request, descriptions, hardware, remedy=False) if store.blobs or record else own
    return Offer(
        gateway=settings.gateway_host,
        request=request,
        descriptions=descriptions,
        hardware=hardware,
        situation=situation,
        plan=own,
        first_tags=[model.tag for model in (first if first.fits else own).models],
        deployed_tags=[model.tag for model in record.choices.models] if record else (),
        unread={
            variant.tag: store.tags[tag]
            for found in descriptions
            for variant in found.variants
            if (tag := stored_name(variant.tag)) in found.moved
            and variant.weights_id not in store.blobs
        },
        tailoring=list(map(_tailoring, settings.models, descriptions)),
    )


def _tailoring(wish: ModelSettings, found: Description) -> dict[str, str]:
    """What changes a reply, beside the weights. The number of threads is a host's own affair."""
    variant = found.variants[0]
    files = {blob.digest for blob in variant.blobs} - {variant.weights_id} if found.local else ()
    parts = {
        "`system`": wish.system,
        "`template`": wish.template,
        "`parameters`": {k: v for k, v in wish.parameters.items() if k != "num_thread"},
        "projector or adapter": sorted(files),
    }
    return {part: digest(value) for part, value in parts.items() if value}
