"""Laws that every plan obeys, over seeded models, machines and requests."""

import random
from collections import namedtuple
from itertools import product

import pytest

from ollama_deploy.models.quants import bits_per_weight
from ollama_deploy.models.request import ModelRequest
from ollama_deploy.sizing.loads import BATCHES
from ollama_deploy.sizing.planner import plan
from ollama_deploy.sizing.presets import find_preset
from ollama_deploy.sizing.problem import Pick, Problem, Proposal
from ollama_deploy.sizing.request import PlanRequest, Situation
from ollama_deploy.units import GIB, MIB
from tests.unit.sizing.builders import description_of, keys_of, with_experts, with_mtp_tags
from tests.unit.sizing.test_offload import EMBEDDER

ARCHITECTURES = {
    "llama": {},
    "qwen3": {"attention__key_length": 256, "attention__value_length": 256},
    "gemma3": {"attention__sliding_window": 1024},
    "deepseek2": {"attention__head_count_kv": 1, "attention__key_length_mla": 128},
    "qwen35": {"ssm__inner_size": 4096, "ssm__state_size": 128, "ssm__conv_kernel": 4},
}
BALANCED = ("working", "on_gpu", "draft", "quant", "context", "slots", "f16", "batch")
FIRST = {
    "balanced": "working",
    "quality": "quant",
    "context": "context",
    "concurrency": "slots",
    "speed": "speed",
}
Chosen = namedtuple("Chosen", "quant context batch draft_tokens offloaded_bytes speed")
STEPS = sorted({*(base * 2**power for base in (4096, 6144) for power in range(7)), 40960})


class Case:
    def __init__(self, seed, *, models=None, trained=(8192, 40960, 131072, 262144)):
        choose = random.Random(seed)

        def sometimes(*values):
            return choose.choice(values) if choose.random() < 0.25 else None

        self.descriptions, wishes = [], []
        for number in range(models or choose.choice((1, 1, 2, 3))):
            architecture = choose.choice(list(ARCHITECTURES))
            keys = keys_of(
                architecture,
                block_count=choose.choice((16, 32, 64)),
                context_length=choose.choice(trained),
                **ARCHITECTURES[architecture],
            )
            quants = choose.sample(("Q4_K_M", "Q5_K_M", "Q6_K", "Q8_0"), 2 if models == 2 else 3)
            self.descriptions.append(
                description_of(
                    f"model{number}",
                    quants,
                    billions=2 ** choose.uniform(1, 6.8),
                    keys=keys,
                    projector_bytes=sometimes(GIB) or 0,
                )
            )
            if architecture == "qwen35":
                # Labelled as another family, it gets several slots, which compete with drafting.
                family = choose.choice(("qwen35", "llama"))
                found = self.descriptions.pop()
                labelled = tuple(variant.replace(family=family) for variant in found.variants)
                self.descriptions.append(with_mtp_tags(found.replace(variants=labelled)))
            wishes.append(
                ModelRequest(
                    name=f"model{number}",
                    quant=sometimes(tuple(quants[:1]), tuple(quants[:2])) or (),
                    context=sometimes(5000, 8192),
                    resident=choose.random() < 0.6,
                    draft=sometimes(0),
                )
            )
        self.request = PlanRequest(
            models=tuple(wishes),
            parallel=sometimes(1, 2, 6),
            kv_cache_type=sometimes("f16", "q8_0", "q4_0"),
            priority=choose.choice(list(FIRST)),
            min_speed=sometimes(0, 8, 60),
            ollama_version=sometimes("0.24.0") or "0.33.0",
        )
        self._preset = find_preset(choose.choice(("h100", "h100", "cpu", "strix-halo", "gb10")))
        self._gpus = choose.choice((1, 2, 3)) if self._preset.kind == "nvidia" else 1
        weights_bytes = sum(each.variants[0].file_bytes for each in self.descriptions)
        self._memory_bytes = weights_bytes * choose.uniform(0.8, 2) + choose.uniform(4, 30) * GIB

    def hardware(self, scale=1.0):
        memory_bytes = int(self._memory_bytes * scale / self._gpus)
        return self._preset.hardware(gpus=self._gpus, memory_bytes=memory_bytes)

    def plan(self, scale=1.0):
        return plan(self.request, self.descriptions, self.hardware(scale))

    def rank(self, parallel, cache_type, models):
        """The documented order. Models climb in step."""
        least = self.request.speed_floor
        terms = {
            "working": [m.context >= step for step in STEPS if step <= 65536 for m in models],
            "on_gpu": [-m.offloaded_bytes for m in models],
            "draft": [m.draft_tokens > 0 for m in models],
            "quant": [
                (1, bits_per_weight(m.quant)) if (m.speed or least) >= least else (0, m.speed)
                for m in models
            ],
            "context": [m.context >= step for step in STEPS for m in models],
            "slots": parallel,
            "f16": cache_type == "f16",
            "batch": [m.batch >= step for step in BATCHES for m in models],
            "speed": [(1.8 if m.draft_tokens else 1) / bits_per_weight(m.quant) for m in models],
        }
        return [terms[term] for term in (FIRST[self.request.priority], *BALANCED)]

    def rank_of(self, result):
        models = [
            Chosen(
                *(getattr(model, field) for field in Chosen._fields[:-1]),
                speed=model.tokens_per_second and round(model.tokens_per_second.expected, 6),
            )
            for model in result.models
        ]
        return self.rank(result.parallel, result.kv_cache_type, models)


class OffloadCase(Case):
    """One model on cards that are often too small for it, with RAM beside them."""

    def __init__(self, seed):
        super().__init__(seed, models=1)
        choose = random.Random(seed)
        offload = choose.choice(("auto", "auto", "layers"))
        if offload == "auto" or choose.random() < 0.5:
            self.descriptions = [with_experts(self.descriptions[0])]
        self.request = self.request.replace(
            models=(self.request.models[0].replace(offload=offload),),
            priority="balanced",
            ollama_version="0.33.0",
        )
        weights_bytes = self.descriptions[0].variants[0].file_bytes
        self._preset, self._gpus = find_preset("rtx-4090"), choose.choice((1, 1, 2))
        self._memory_bytes = weights_bytes * choose.uniform(0.1, 0.9) + self._gpus * 4 * GIB
        self._ram_bytes = int(weights_bytes * choose.uniform(0.4, 2)) + 6 * GIB

    def hardware(self, scale=1.0):
        return super().hardware(scale).replace(ram_bytes=self._ram_bytes, ram_assumed=False)


CASES = [Case(seed) for seed in range(200)] + [OffloadCase(seed) for seed in range(500, 560)]


@pytest.fixture(scope="module")
def fitting():
    plans = [(case, result) for case in CASES if (result := case.plan()).fits]
    assert len(CASES) / 2 < len(plans) < len(CASES)
    return plans


def test_a_plan_never_exceeds_the_usable_memory(fitting):
    for case, result in fitting:
        hardware = case.hardware()
        residents = [model for model in result.models if model.resident]
        held = [model.total_bytes - model.offloaded_bytes for model in residents]
        assert sum(held) <= hardware.usable_bytes
        for model in result.models:
            on_gpu = model.total_bytes - model.offloaded_bytes
            assert on_gpu <= model.required_bytes <= hardware.usable_bytes
            assert model.offloaded_bytes <= model.ram_bytes <= hardware.usable_ram_bytes
            for held, usable in zip(model.gpu_bytes, hardware.usable_gpu_bytes, strict=True):
                assert held <= usable
            assert not hardware.load_limit or model.total_bytes <= hardware.load_limit.max_bytes
        if caches := result.host_caches:
            assert caches.prompt_cache_mib * MIB <= caches.budget_bytes <= hardware.usable_ram_bytes


def test_more_memory_never_gives_a_worse_plan(fitting):
    for case, result in fitting:
        for scale in (1.03, 1.5):
            roomier = case.plan(scale)
            assert roomier.fits
            assert case.rank_of(roomier) >= case.rank_of(result), (CASES.index(case), scale)


def test_pins_are_kept_and_automatic_contexts_are_round(fitting):
    for case, result in fitting:
        assert case.request.parallel in (None, result.parallel)
        assert case.request.kv_cache_type in (None, result.kv_cache_type)
        for wish, model in zip(case.request.models, result.models, strict=True):
            assert model.quant in wish.quant or not wish.quant
            assert model.context in ([wish.context] if wish.context else STEPS)
            assert wish.draft in (None, model.draft_tokens)


def test_the_cases_reach_each_kind_of_plan(fitting):
    models = [model for _, result in fitting for model in result.models]
    assert {model.offload for model in models} == {"none", "experts", "layers"}
    assert sum(model.draft_tokens > 0 for model in models) > 10
    assert not any(model.draft_tokens and model.parallel > 1 for model in models)
    assert not any(model.draft_tokens and model.offloaded_bytes for model in models)


def test_a_plan_that_does_not_fit_has_no_speed():
    refused = [result for case in CASES if not (result := case.plan()).fits]
    assert len(refused) > 5
    assert not any(model.tokens_per_second for result in refused for model in result.models)


def test_a_deployed_plan_is_reproduced(fitting):
    for case, result in fitting:
        situation = Situation(deployed=result.choices())
        again = plan(case.request, case.descriptions, case.hardware(), situation)
        assert (again.models, again.environment) == (result.models, result.environment)


@pytest.mark.parametrize(
    "case",
    [
        *(Case(seed, models=1) for seed in range(1000, 1100)),
        *(Case(seed, models=2, trained=(8192, 12288)) for seed in range(2000, 2025)),
        *(OffloadCase(seed) for seed in range(3000, 3040)),
    ],
)
def test_the_search_agrees_with_brute_force(case):
    """Every combination is ranked and tried. Only the test of fitting is the planner's."""
    problem = Problem(case.request, case.descriptions, case.hardware(), Situation())
    hardware = problem.hardware
    picks = [
        [
            Pick((quant,), context, batch)
            for quant, context, batch in product(model.quants, model.contexts, BATCHES)
            if batch >= quant.starting_batch(hardware)
            and not ((limit := quant.batch_limit(context, hardware)) and batch > limit.batch)
        ]
        for model in problem.models
    ]

    def chosen(outcome, index):
        load, speed = outcome.loads[index], problem.expected_speed(outcome, index)
        setting = (load.setting.context, load.setting.batch, load.model.draft_tokens)
        spilled = outcome.spill(index).size_bytes
        return Chosen(load.model.variant.quant, *setting, spilled, speed and round(speed, 6))

    ranks = [
        case.rank(slots, cache, [chosen(outcome, index) for index in range(len(each))])
        for slots, cache, *each in product(problem.slot_counts, problem.cache_types, *picks)
        if (outcome := problem.judge(Proposal(slots, cache, tuple(each)))).shortfall is None
    ]
    result = case.plan()
    assert (case.rank_of(result) if result.fits else None) == max(ranks, default=None)


def test_no_priority_gives_a_faster_plan_than_speed(fitting):
    rates = []
    for case, result in fitting[::4]:
        request = case.request.model_copy(update={"priority": "speed"})
        fastest = plan(request, case.descriptions, case.hardware())
        rates += [
            (fast.tokens_per_second.expected, other.tokens_per_second.expected)
            for fast, other in zip(fastest.models, result.models, strict=True)
        ]
    assert all(fast >= other for fast, other in rates)
    assert any(fast > other for fast, other in rates)


def test_an_embedder_is_on_the_cpu_exactly_when_the_chat_model_gains_by_it():
    """Both devices are pinned in turn, and the better plan for the chat model is the one chosen."""

    def with_embedder(case, device):
        chat = case.request.models[0].replace(resident=True)
        models = (chat, ModelRequest(name=EMBEDDER.name, resident=True, device=device))
        request = case.request.replace(models=models)
        return plan(request, [*case.descriptions, EMBEDDER], case.hardware(), remedy=False)

    def gain(result):
        chat = result.models[0]
        terms = min(chat.context, 65536), -chat.offloaded_bytes, chat.draft_tokens > 0, chat.context
        return terms if result.fits else ()

    devices = []
    cases = [Case(seed, models=1) for seed in range(4000, 4060)]
    for case in cases + [OffloadCase(seed) for seed in range(4100, 4115)]:
        auto, on_gpu, on_cpu = (with_embedder(case, device) for device in ("auto", "gpu", "cpu"))
        if case.hardware().gpus and (on_gpu.fits or on_cpu.fits):
            assert auto.models == (on_cpu if gain(on_cpu) > gain(on_gpu) else on_gpu).models
            devices.append(auto.models[1].device)
    assert min(devices.count("gpu"), devices.count("cpu")) > 5
