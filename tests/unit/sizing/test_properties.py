"""Laws that every plan obeys, over seeded models, machines and requests."""

import random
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
from tests.unit.sizing.builders import description_of, keys_of

ARCHITECTURES = {
    "llama": {},
    "qwen3": {"attention__key_length": 256, "attention__value_length": 256},
    "gemma3": {"attention__sliding_window": 1024},
    "deepseek2": {"attention__head_count_kv": 1, "attention__key_length_mla": 128},
    "qwen35": {"ssm__inner_size": 4096, "ssm__state_size": 128, "ssm__conv_kernel": 4},
}
# The terms of `rank`, in the order that each priority gives them.
ORDERS = {
    "balanced": (0, 1, 2, 3, 4, 5),
    "quality": (1, 0, 2, 3, 4, 5),
    "context": (2, 0, 1, 3, 4, 5),
    "concurrency": (3, 0, 1, 2, 4, 5),
    "speed": (6, 0, 1, 2, 3, 4, 5),
}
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
            wishes.append(
                ModelRequest(
                    name=f"model{number}",
                    quant=sometimes(tuple(quants[:1]), tuple(quants[:2])) or (),
                    context=sometimes(5000, 8192),
                    resident=choose.random() < 0.6,
                )
            )
        self.request = PlanRequest(
            models=tuple(wishes),
            parallel=sometimes(1, 2, 6),
            kv_cache_type=sometimes("f16", "q8_0", "q4_0"),
            priority=choose.choice(list(ORDERS)),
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
        """The documented order. Each model is (quant, context, batch), and they climb in step."""
        quants, contexts, batches = zip(*models, strict=True)
        terms = (
            [context >= step for step in STEPS if step <= 65536 for context in contexts],
            [bits_per_weight(quant) for quant in quants],
            [context >= step for step in STEPS for context in contexts],
            parallel,
            cache_type == "f16",
            [batch >= step for step in BATCHES for batch in batches],
            [-bits_per_weight(quant) for quant in quants],
        )
        return [terms[term] for term in ORDERS[self.request.priority]]

    def rank_of(self, result):
        models = [(model.quant, model.context, model.batch) for model in result.models]
        return self.rank(result.parallel, result.kv_cache_type, models)


CASES = [Case(seed) for seed in range(200)]


@pytest.fixture(scope="module")
def fitting():
    plans = [(case, result) for case in CASES if (result := case.plan()).fits]
    assert len(CASES) / 2 < len(plans) < len(CASES)
    return plans


def test_a_plan_never_exceeds_the_usable_memory(fitting):
    for case, result in fitting:
        hardware = case.hardware()
        residents = [model for model in result.models if model.resident]
        assert sum(model.total_bytes for model in residents) <= hardware.usable_bytes
        for model in result.models:
            assert model.total_bytes <= model.required_bytes <= hardware.usable_bytes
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
    ],
)
def test_the_search_agrees_with_brute_force(case):
    """Every combination is ranked and tried. Only the test of fitting is the planner's."""
    problem = Problem(case.request, case.descriptions, case.hardware(), Situation())
    backend = problem.hardware.backend
    picks = [
        [
            Pick((quant,), context, batch)
            for quant, context, batch in product(model.quants, model.contexts, BATCHES)
            if batch >= quant.starting_batch(backend)
            and not ((limit := quant.batch_limit(context, backend)) and batch > limit.batch)
        ]
        for model in problem.models
    ]
    ranks = [
        case.rank(slots, cache, [(p.quants[0].variant.quant, p.context, p.batch) for p in chosen])
        for slots, cache, *chosen in product(problem.slot_counts, problem.cache_types, *picks)
        if problem.judge(Proposal(slots, cache, tuple(chosen))).shortfall is None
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
