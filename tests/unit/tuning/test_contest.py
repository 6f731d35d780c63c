"""What is tried, in what order, and what is kept. The machines and their speeds are made up."""

import functools
import itertools
import random

import pytest

from ollama_deploy.deploy.record import digest
from ollama_deploy.report.tuning import tuning_lines
from ollama_deploy.tuning.contest import Reading
from tests.unit.deploy import builders
from tests.unit.deploy.test_record import NVIDIA
from tests.unit.radeon import hosts
from tests.unit.strix_halo import machines as strix
from tests.unit.tuning.machines import DRAFTING, reading, replanner, tune, values, with_speeds

EVEN = with_speeds()
FAST_ROCM = with_speeds(backend_rocm={"prompt": 2000})
STRIX_MOE = {"models": ["qwen3.5:122b-a10b"], "tune_seconds": "forever"}


def test_each_setting_is_tuned_on_top_of_the_winners_and_shown_as_before_and_after():
    machine = with_speeds(
        draft_4={"generation": 55},
        draft_5={"generation": 60},
        batch_512={"prompt": 1300},
        mmap_False={"load_seconds": 4},
    )
    tuned = tune(machine, replanner(models=[DRAFTING]))

    assert tuned.deployment.models[0].parameters == {
        **{"num_ctx": 32768, "num_batch": 512, "draft_num_predict": 5, "use_mmap": False}
    }
    assert values(tuned.trials[-2]) == {"draft": 5, "batch": 512, "mmap": False}
    assert [trial.is_cold for trial in tuned.trials[-7:]] == [False, *[True] * 6]
    assert " ".join(" ".join(tuning_lines(tuned.deployment)).split()) == (
        "Tuning (before, after), in medians and their ranges: "
        "qwen3.6:27b-fit: draft 3, draft 5: 50.0 (50.0 to 50.0), 60.0 (60.0 to 60.0) generated "
        "tokens/s (1.20 times as fast) draft 4 was not the fastest. draft 2 was no faster (+0%). "
        "qwen3.6:27b-fit: batch 2048, batch 512: 1000.0 (1000.0 to 1000.0), 1300.0 (1300.0 to "
        "1300.0) prompt tokens/s (1.30 times as fast) batch 1024 was no faster (+0%). batch 256 "
        "was no faster (+0%). qwen3.6:27b-fit: mmap, no mmap: 10.0 (10.0 to 10.0), 4.0 (4.0 to "
        "4.0) s to load from disk (2.50 times as fast)"
    )


@pytest.fixture(scope="module")
def quick_planner():
    """For hundreds of tunings, which ask it the same few things."""
    planner = replanner(builders.survey(), tune_seconds="forever")
    base, changed = planner.deployment(), planner.changed
    once = functools.cache(lambda changes: changed(base, changes))
    planner.deployment, planner.changed = lambda: base, lambda _base, changes: once(changes)
    return planner


@pytest.mark.parametrize("size", [0.02, 0.1, 0.3])
def test_noise_alone_almost_never_changes_a_plan(quick_planner, size):
    chance = random.Random(2)

    def machine(_trial):
        return reading(prompt=1000 * chance.lognormvariate(0, size))

    assert sum(bool(tune(machine, quick_planner).changes) for _ in range(300)) <= 15


def test_the_best_value_is_nearly_always_found_in_spite_of_noise(quick_planner):
    chance, speeds = random.Random(3), {1024: 1150, 512: 1400, 256: 900}

    def machine(trial):
        return reading(prompt=speeds.get(values(trial).get("batch"), 1000) * chance.gauss(1, 0.03))

    assert sum(tune(machine, quick_planner).changes == {"batch": 512} for _ in range(100)) >= 95


@pytest.mark.parametrize("drift", [1.02, 1.1, 1.5, 0.9])
def test_a_machine_that_only_warms_up_or_throttles_changes_nothing(quick_planner, drift):
    count = itertools.count()
    assert not tune(lambda _: reading(prompt=1000 * drift ** next(count)), quick_planner).changes


def test_a_value_that_fails_is_dropped_however_fast_and_the_next_best_wins():
    wrong = {"problem": "chat failed the known answer test.\nMore.", "prompt": 9000}
    tuned = tune(with_speeds(batch_1024=wrong, batch_256={"prompt": 1200}), replanner())

    assert tuned.changes == {"batch": 256}
    assert "batch 1024 failed: chat failed the known answer test" in tuned.remarks


def test_a_value_that_fails_only_when_it_is_repeated_is_dropped():
    count = itertools.count()

    def machine(trial):
        if values(trial).get("batch") != 512:
            return reading()
        return Reading(5, "it crashed") if next(count) == 2 else reading(prompt=2000)

    tuned = tune(machine, replanner())
    assert (tuned.changes, "batch 512 failed: it crashed" in tuned.remarks) == ({}, True)


def test_a_win_at_the_cost_of_the_other_speed_is_not_kept():
    tuned = tune(with_speeds(batch_512={"prompt": 1200, "generation": 40}), replanner())
    assert (tuned.changes, "batch 512 won, but generated more slowly" in tuned.remarks) == (
        {},
        True,
    )


def test_a_model_that_cannot_be_timed_is_loaded_once_for_all_its_batches():
    tuned = tune(lambda _: reading(prompt=None), replanner(builders.survey()))
    assert len(tuned.trials) == 1
    assert "the plan's own value could not be timed" in tuned.remarks[0]


@pytest.mark.parametrize("seconds", [0, 1, 29, 31, 45, 60, 90])
def test_trials_keep_to_the_budget_and_the_rest_is_named(seconds):
    machine = with_speeds(draft_4={"generation": 60}, batch_512={"prompt": 1300})
    tuned = tune(machine, replanner(models=[DRAFTING], tune_seconds=seconds))

    assert 5 * len(tuned.trials) <= max(seconds, 5 * bool(seconds))  # The first shows their cost.
    assert tuned.contest.ran_out_of_time
    assert ("draft" in tuned.changes) == (seconds > 30)
    assert tuned.remarks[-1].startswith("no mmap was not tried: ")


def test_a_request_that_the_end_of_the_time_cut_off_is_no_failure_of_the_model():
    tuned = tune(lambda _: Reading(9, "timed out"), replanner(builders.survey(), tune_seconds=9))
    assert tuned.remarks == [
        "batch 1024 was not measured to the end: the time was up",
        "batch 512 was not tried: the time was up",
        "batch 256 was not tried: the time was up",
    ]


@pytest.mark.parametrize(
    ("host", "variables", "batches"),
    [
        (NVIDIA, {}, [1024, 512, 256]),
        (strix.tuned(), STRIX_MOE, [256]),  # never over the backend's limit of 512
        (strix.tuned(), {}, []),
        (NVIDIA, {"models": [{"name": "gemma4:31b", "context": "8K"}]}, []),  # an image needs 1120
        (NVIDIA, {"models": ["nomic-embed-text"]}, []),
    ],
)
def test_only_smaller_batches_that_the_model_allows_are_tried(host, variables, batches):
    assert tune(EVEN, replanner(host, **variables)).tried("batch") == batches


@pytest.mark.parametrize(("draft", "tried"), [("auto", [4, 2, 5]), (3, []), ("off", [])])
def test_a_pinned_draft_is_not_tried(draft, tried):
    assert tune(EVEN, replanner(models=[DRAFTING | {"draft": draft}])).tried("draft") == tried


def test_names_that_share_a_runner_are_tuned_as_one():
    models = [{"name": "qwen3:8b", "serve_as": name} for name in ("chat", "code")]
    tuned = tune(with_speeds(batch_512={"prompt": 1300}), replanner(models=models))
    assert {trial.model for trial in tuned.trials} == {0}
    assert [model.batch for model in tuned.deployment.plan.models] == [512, 512]


def test_a_longer_draft_that_would_cost_context_is_not_tried():
    card, model = hosts.host(hosts.xtx()), {"name": "qwen3.6:27b-mtp-q4_K_M"}
    longest = builders.deployment(card, models=[model]).plan.models[0].max_context
    tuned = tune(EVEN, replanner(card, models=[model | {"context": longest}]))
    assert (tuned.deployment.plan.models[0].draft_tokens, 4 in tuned.tried("draft")) == (2, False)
    assert any(r.startswith("draft 4 was not tried. It does not fit") for r in tuned.remarks)


def test_the_load_mode_is_tried_only_where_it_is_open_and_would_differ():
    assert tune(EVEN, replanner()).tried("mmap") == [False]
    assert not tune(EVEN, replanner(builders.survey())).tried("mmap")
    assert not tune(EVEN, replanner(environment={"LLAMA_ARG_LOAD_MODE": "dio"})).tried("mmap")
    assert not tune(lambda _: reading(is_mapped=False), replanner()).tried("mmap")


@pytest.mark.parametrize("host", [NVIDIA, strix.tuned(), hosts.host(hosts.xtx())])
@pytest.mark.parametrize("names", [["qwen3:8b"], ["qwen3.6:27b", "qwen3:8b"], ["gpt-oss:20b"]])
def test_no_trial_differs_from_the_plan_in_quant_context_slots_or_cache(host, names):
    planner, chance = replanner(host, models=names, tune_seconds="forever"), random.Random(4)
    base = planner.deployment()

    @functools.cache
    def machine(_trial):
        return reading(prompt=chance.uniform(900, 1500), generation=chance.uniform(40, 60))

    def setting(deployment):
        return [(m.tag, m.context, m.parallel, m.kv_cache_type) for m in deployment.plan.models]

    trials = tune(machine, planner).trials
    assert trials
    for changes in {trial.changes for trial in trials}:
        made = planner.changed(base, changes)
        assert (made.plan.fits, setting(made)) == (True, setting(base))
        if made.record.backend == base.record.backend:  # So the server need not be restarted.
            assert digest(made.environment) == digest(base.environment)


def test_a_backend_that_also_wins_at_depth_is_kept_with_its_own_batch():
    card, variables = hosts.host(hosts.xtx()), {"tune_seconds": "1h"}
    tuned = tune(FAST_ROCM, replanner(card, **variables))

    assert (tuned.changes, tuned.deployment.record.backend) == ({"backend": "rocm"}, "rocm")
    assert tuned.deployment.installation.rocm
    assert max(trial.prompt_tokens for trial in tuned.trials) == 35840  # of 40K
    assert (tuned.deployment.plan.models[0].batch, tuned.tried("batch")) == (2048, [1024, 512, 256])


def test_a_backend_that_wins_only_on_short_prompts_is_not_kept():
    """kyuz0's prompt speeds for Qwen3.6 35B-A3B, at depths of 0 and 64K: see data/batches.toml."""

    def machine(trial):
        shallow, deep = (1604, 498) if "backend" in values(trial) else (1142, 516)
        return reading(prompt=deep if trial.prompt_tokens >= 65536 else shallow)

    tuned = tune(machine, replanner(strix.tuned(), **STRIX_MOE))
    assert tuned.changes == {}
    assert tuned.remarks[0] == "rocm won on a short prompt, but lost at a depth of 64K tokens"


def test_a_backend_is_not_begun_without_time_for_the_long_prompts():
    planner = replanner(strix.tuned(), **STRIX_MOE | {"tune_seconds": 200})
    tuned = tune(FAST_ROCM, planner)
    assert tuned.remarks[0] == "rocm was not tried: that takes about 297 s, and 195 s were left"
    assert (tuned.tried("backend"), tuned.tried("batch")) == ([], [256])


def test_a_backend_must_win_with_every_model():
    def machine(trial):
        is_rocm = any(change.knob == "backend" for change in trial.changes)
        return reading(prompt=2000 if is_rocm and trial.model == 0 else 1000)

    models = [{"name": name, "context": 4096} for name in ("qwen3:8b", "llama3.1:8b")]
    tuned = tune(machine, replanner(hosts.host(hosts.xtx()), models=models))
    assert (tuned.changes, tuned.remarks[0]) == ({}, "rocm was no faster (+0%)")
    assert tuned.contest.findings[0].model == 1


@pytest.mark.parametrize(
    ("host", "variables", "reason"),
    [
        (strix.tuned(), {}, "The plan has 4 slots, and with several slots, ROCm on Strix Halo"),
        (strix.tuned(), {"models": ["qwen3.6:35b-a3b"]}, "answer in gibberish"),
        (strix.tuned(), {"models": ["qwen3.6:35b-a3b"], "allow_known_issues": True}, "gibberish"),
        (strix.tuned(amd={"has_kfd": False}), STRIX_MOE, "/dev/kfd does not exist"),
        (strix.tuned(amd={"mes_version": 0x83}), STRIX_MOE, "breaks ROCm on every kernel"),
        (hosts.host(hosts.RX_6700_XT), {}, "Ollama's ROCm is built only for"),
        (hosts.host(hosts.xtx()), {"models": ["gemma4:31b"]}, "It does not fit"),
    ],
)
def test_a_backend_that_is_ruled_out_is_not_tried_and_the_reason_is_given(host, variables, reason):
    tuned = tune(FAST_ROCM, replanner(host, **variables))
    assert not tuned.tried("backend")
    assert tuned.remarks[0].startswith("rocm was not tried. ")
    assert reason in tuned.remarks[0]


@pytest.mark.parametrize(
    "pin", [{"backend": "vulkan"}, {"install_method": "docker", "docker_image": "mine/ollama:1"}]
)
def test_a_pinned_backend_or_image_is_not_tried(pin):
    assert not tune(FAST_ROCM, replanner(hosts.host(hosts.xtx()), **pin)).tried("backend")
