"""`ollama_verify_depth` in the core: the setting, the fast path, the verdict and the summary."""

import pytest

from ollama_deploy.deploy.questions import fill_for
from ollama_deploy.errors import BadInputError
from ollama_deploy.report.deployment import summary_lines
from ollama_deploy.report.depth import HINT
from ollama_deploy.transaction_steps import judge
from ollama_deploy.verify.problems import find_problems
from tests.unit.deploy.builders import deployment, settings, survey
from tests.unit.deploy.test_deployment import INSTALLED
from tests.unit.verify import server_logs as logs
from tests.unit.verify.test_verdict import CONTEXT, evidence, planned, reply

NAME, MODELS = "qwen3:8b-fit", [{"name": "qwen3:8b", "context": CONTEXT}]


@pytest.mark.parametrize(
    ("given", "expected"),
    [(None, "quick"), ("auto", "quick"), (" Full ", "full"), ("32k", 32768), (4096, 4096)],
)
def test_the_setting_is_read_as_people_write_it(given, expected):
    assert settings(verify_depth=given).verify_depth == expected


@pytest.mark.parametrize("given", [True, 0, -1, "ful", "50%", ["full"]])
def test_any_other_value_is_refused_with_the_choices(given):
    with pytest.raises(BadInputError, match=r"ollama_verify_depth: .* quick, full, or a number"):
        settings(verify_depth=given)


def rerun(proved, depth):
    applied = deployment(survey(release=INSTALLED), models=MODELS).record.applied
    passed = {"plan": applied, "models": {NAME: {"verified_depth": proved} if proved else {}}}
    host = survey(release=INSTALLED, server={"version": "0.24.0", "last_pass": passed})
    return deployment(host, models=MODELS, verify_depth=depth)


@pytest.mark.parametrize(
    ("proved", "depth", "is_fast"),
    [
        (16, "quick", True),
        (16, "full", False),
        (7900, "full", True),
        (7900, "quick", True),
        (7900, "1M", True),
        (4120, "4K", True),
        (4120, "6K", False),
        (None, "quick", True),
        (None, "full", False),
    ],
)
def test_a_pass_stands_for_any_depth_that_it_reached(proved, depth, is_fast):
    made = rerun(proved, depth)

    assert (made.is_in_place, made.for_host(settings())["owes_fill"]) == (is_fast, not is_fast)
    assert made.record == rerun(proved, "quick").record


@pytest.mark.parametrize(
    ("proved", "said", "has_hint"),
    [
        (16, "proved to a depth of 16 of its 8192 tokens", True),
        (7900, "proved to a depth of 7900 of its 8192 tokens (96%)", False),
        (None, "proved to no known depth of its 8192 tokens: its last pass recorded none", True),
    ],
)
def test_the_fast_path_tells_the_depth_of_the_last_pass(proved, said, has_hint):
    lines = summary_lines(rerun(proved, "quick"), None, {"name": "gpu"})

    assert (f"  {said}" in lines, lines.count(HINT)) == (True, has_hint)


def test_a_long_context_is_not_carried_in_the_plan():
    assert len(fill_for("full", 2**20, 10**10).model_dump_json()) < 1000


def full(backend="vulkan", parameters=8 * 10**9):
    return planned(backend).replace(fills={NAME: fill_for("full", CONTEXT, parameters)})


def filled(backend="vulkan", said="Lantern.", **changes):
    found = {"tokens": 7900, "reached": 7900, "seconds": 12, "reply": reply(said)}
    return evidence(backend, fill=found | changes)


def problem(backend="vulkan", **changes):
    [found] = find_problems(full(backend), filled(backend, **changes))
    return found


def test_a_pass_gives_its_depth_to_the_summary_and_the_fact():
    lines = summary_lines(full(), filled(), {"name": "gpu"})
    verdict = judge(full().model_dump(), filled().model_dump())

    assert (verdict["problems"], verdict["depths"]) == ([], {NAME: 7900})
    assert "  filled context, in 12 s: 'Lantern.'" in lines
    assert "  proved to a depth of 7900 of its 8192 tokens (96%)" in lines
    assert HINT not in lines


def test_the_default_depth_is_the_longest_question():
    found = evidence("vulkan", replies=[reply("Paris"), reply("marigold", prompt_eval_count=5100)])
    lines = summary_lines(planned("vulkan"), found, {"name": "gpu"})

    assert {"  proved to a depth of 5100 of its 8192 tokens (62%)", HINT} <= {*lines}


def test_a_lost_device_fails_with_the_depth_the_cause_and_a_context():
    line = "  what():  vk::Queue::submit: ErrorDeviceLost"

    found = problem(tokens=2000, reached=6000, error="EOF", log=[line])

    assert "8,192 tokens was filled, past 6,000 and before 7,906: EOF" in found
    assert all(part in found for part in (line, "amdgpu.lockup_timeout", "`context` to 5K or less"))


@pytest.mark.parametrize("said", ["", "marigold", "The ship took on rope.", "GGGGGGGG"])
def test_a_wrong_answer_at_depth_fails_a_large_model(said):
    found = problem("rocm", said=said)

    assert "answered wrongly at 7,900 of its 8,192 tokens" in found
    assert all(part in found for part in ("ollama_backend: vulkan", "ollama_kv_cache_type: f16"))


@pytest.mark.parametrize(
    ("said", "fails"), [("rope", False), ("", False), ("!!!!!!", True), ("G" * 10, True)]
)
def test_a_small_model_fails_only_on_garbage(said, fails):
    assert bool(find_problems(full(parameters=10**8), filled(said=said))) == fails


@pytest.mark.parametrize(
    ("first", "second", "fails"),
    [("Let me see", "lantern", False), ("Let me see", "rope", True), ("????", "lantern", True)],
)
def test_a_second_reply_settles_thinking_that_was_cut_short(first, second, fails):
    found = filled(reply=reply("", thinking=first), second_reply=reply(second))

    assert bool(find_problems(full(), found)) == fails


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"tokens": 0, "refusal": "too long"}, "Shorten its system prompt"),
        ({"tokens": 2047, "refusal": "too long"}, "took only 2,047 of its 8,192 tokens"),
        ({"tokens": 10}, "Check that its template"),
    ],
)
def test_a_context_that_was_not_filled_never_passes(changes, expected):
    assert expected in problem(**changes)


def test_an_embedder_must_return_a_usable_vector_at_depth():
    made = full()
    made = made.replace(
        plan=made.plan.replace(models=(made.plan.models[0].replace(embedding=True),))
    )

    assert find_problems(made, filled(vector=[0.5])) == []
    assert "no usable vector for 7,900" in find_problems(made, filled(vector=[0, 0]))[0]


def test_placement_is_judged_beside_a_good_fill():
    found = evidence(
        "vulkan", log=logs.llama_server(name="some-layers"), fill=filled().models[0].fill
    )

    assert "only 20 of 31 layers" in find_problems(full(), found)[0]


def test_a_fill_that_was_left_to_clients_is_neither_a_failure_nor_a_proof():
    found = filled(tokens=2000, was_left_to_clients=True)
    verdict = judge(full().model_dump(), found.model_dump())
    lines = summary_lines(full(), found, {"name": "gpu"})

    assert (verdict["problems"], verdict["unchecked"], verdict["depths"]) == (
        [],
        [NAME],
        {NAME: 16},
    )
    assert (lines[0].startswith("Verified only in part"), HINT in lines) == (True, False)
