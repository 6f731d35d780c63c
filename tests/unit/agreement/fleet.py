"""Simulated hosts behind one gateway, planned through the calls that the role makes."""

import hashlib
from dataclasses import dataclass, field

from ollama_deploy import playbook
from ollama_deploy.gateway.roster import Member, MemberModel
from ollama_deploy.inventory.settings import parse_settings
from ollama_deploy.models import catalogue
from ollama_deploy.models.description import Blob
from ollama_deploy.models.names import parse_name, stored_name
from ollama_deploy.secrecy import salted_hash
from ollama_deploy.units import GIB
from tests.unit.deploy.builders import STORE, store, survey

KEY = "k" * 40


def digest_of(*parts):
    return f"sha256:{hashlib.sha256(repr(parts).encode()).hexdigest()}"


def published(wish):
    """The simulated registry: the catalogue, with a digest for each file."""

    def with_file(variant):
        file = digest_of(variant.quant, variant.file_bytes)
        blobs = (Blob(digest=file, size_bytes=variant.file_bytes),)
        return variant.replace(blobs=blobs, manifest_digest=file.removeprefix("sha256:"))

    found = catalogue.describe(parse_name(wish.name), wish.quant)
    return found.replace(name=wish.name, variants=tuple(map(with_file, found.variants)))


@dataclass
class SimulatedHost:
    survey: dict
    variables: dict
    describe: object = published  # None asks the inventory's registry
    planned: dict = field(default_factory=dict)

    def plan(self, agreed=None):
        if self.describe is None:
            described = playbook.describe(self.variables, self.survey)
        else:
            models = [self.describe(wish) for wish in parse_settings(self.variables).models]
            described = {"refusal": None, "models": [m.model_dump(mode="json") for m in models]}
        return playbook.plan_deployment(self.survey, self.variables, described, agreed)

    def deploy(self):
        """The host as a run that passed leaves it."""
        held = self.survey["stores"][STORE]
        for model in self.planned["models"]:
            held["blobs"] = sorted({*held["blobs"], *model["blobs"]})
            held["tags"][model["stored_tag"]] = model["digest"]
        passed = {"plan": self.planned["record"]["applied"], "secrets": salted_hash({}, "salt")}
        self.survey["record"] = self.planned["record"]
        self.survey["server"]["last_pass"] = passed

    def member(self, name):
        models = [
            MemberModel(
                name=served["serve_as"],
                tag=served["tag"],
                weights=weights,
                quant=model["quant"],
                context=model["context"],
                slots=model["parallel"],
                load_seconds=served["load_seconds"],
            )
            for served, model, weights in zip(
                self.planned["models"], self.planned["plan"]["models"], self.files, strict=True
            )
        ]
        member = Member(host=name, address="192.0.2.1", port=11443, version="0.24.0", models=models)
        return member.model_dump(mode="json")

    @property
    def files(self):
        models = self.planned["models"]
        return [max(m["blobs"], key=m["blobs"].get, default=m["tag"]) for m in models]

    @property
    def weights(self):
        names = (stored_name(model["serve_as"]) for model in self.planned["models"])
        return dict(zip(names, self.files, strict=True))

    @property
    def quants(self):
        return [model["quant"] for model in self.planned["plan"]["models"]]

    @property
    def report(self):
        return " ".join(self.planned["report"].split())

    @property
    def refusal(self):
        return self.planned["refusal"]


def host(ram_gib, *models, describe=published, facts=None, **variables):
    """Variables are given without their prefix."""
    given = {"models": list(models or ["qwen3:8b"]), "gateway_host": "front", **variables}
    given["gateway_keys"] = {"laptop": KEY}
    found = survey(int(ram_gib * GIB), stores={STORE: store()}, **facts or {})
    named = {f"ollama_{name}": value for name, value in given.items()}
    return SimulatedHost(found.model_dump(mode="json"), named, describe)


def run(stored=None, settled=None, waiting=(), **hosts):
    """Plan these hosts together. The gateway's roster has those in `stored`, as last planned."""
    members = [each.member(name) for name, each in (stored or {}).items()]
    for each in hosts.values():
        each.planned = each.plan()
    offering = {name: each for name, each in hosts.items() if not each.refusal}
    offers = {name: each.planned["offer"] for name, each in (offering | (settled or {})).items()}
    plans = {name: each.planned["plan"] for name, each in (settled or {}).items()}
    verdicts = playbook.agree_on_weights(offers, plans, members, list(waiting))
    for name, each in offering.items():
        state = each.planned, each.survey, each.variables
        each.planned = playbook.plan_as_agreed(*state, verdicts[name])


def deployed(**hosts):
    run(**hosts)
    for each in hosts.values():
        each.deploy()
    return hosts
