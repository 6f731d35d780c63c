"""What is measured in the time allowed, and what is made of it, on simulated hardware."""

import pytest

from ollama_deploy.deploy import planning
from ollama_deploy.models.names import stored_name
from ollama_deploy.report.bench import bench_lines
from ollama_deploy.sizing.planner import plan
from ollama_deploy.sizing.request import Situation
from tests.unit.bench.simulated import Machine, found_on, served_name
from tests.unit.deploy.builders import deployment, description, settings
from tests.unit.radeon import hosts as radeon
from tests.unit.strix_halo.machines import tuned
from tests.unit.tuning.machines import replanner, tune, with_speeds

CHAT = {"name": "qwen3:8b", "context": 32768}
EMBEDDER = {"name": "nomic-embed-text"}


def found(*models, parallel=1, **changes):
    return found_on(deployment(models=list(models or [CHAT]), parallel=parallel), **changes)


@pytest.mark.parametrize(
    ("prompt_speed", "speed"), [(15, 3), (60, 8), (300, 30), (1000, 50), (10000, 200)]
)
def test_quick_takes_about_a_minute_and_has_the_basics_on_any_hardware(prompt_speed, speed):
    machine = Machine(prompt_speed, speed)
    [model] = (host := machine.bench(found())).models

    assert 25 < machine.now < 65
    assert host.problems == ()
    assert {1, 4} <= {row.clients for row in model.clients}
    assert len(model.depths) >= 1 + (speed > 3)
    assert model.depths[0].tokens_per_second.median == pytest.approx(speed)
    asked = {row.depth for row in model.depths} | {*model.depths_left_out}
    assert asked >= {128, 512, 2048, 8192}


@pytest.mark.parametrize(
    ("count", "quick", "seconds"), [(3, True, 65), (1, False, 630), (6, False, 1860)]
)
def test_the_models_share_a_bounded_time(count, quick, seconds):
    models = [CHAT | {"serve_as": f"m{n}", "context": 8192 + 1024 * n} for n in range(count)]
    machine = Machine(prompt_speed=100, speed=20)
    host = machine.bench(found(*models), quick=quick)

    assert machine.now < seconds
    assert [bool(model.depths and model.clients) for model in host.models] == [True] * count


def test_a_full_run_on_a_gpu_repeats_everything_and_nearly_fills_the_context():
    [model] = Machine(slots=2).bench(found(parallel=6), quick=False).models

    assert [row.depth for row in model.depths] == [128, 512, 2048, 8192, 29363]
    assert [row.clients for row in model.clients] == [1, 2, 4, 6]
    assert (
        {row.tokens_per_second.count for row in model.depths} == {model.load.seconds.count} == {5}
    )
    one, two, four, _ = (row.total_tokens_per_second.median for row in model.clients)
    assert (one, two, four) == pytest.approx([128 / 1.286, 2 * one, 2 * one], rel=0.01)
    assert (model.depths_left_out, model.clients_left_out) == ((), ())


@pytest.mark.parametrize("context", [128, 512, 2048, 5000])
def test_a_prompt_and_its_reply_stay_within_the_context(context):
    (machine := Machine()).bench(found(CHAT | {"context": context}), quick=False)
    asked = [o["prompt_tokens"] + o["reply_tokens"] for o in machine.orders if o["kind"] != "load"]
    assert 0.7 * context < max(asked) <= 0.9 * context


def test_the_warning_comes_before_the_first_order_and_names_what_is_loaded():
    (machine := Machine()).bench(found(loaded=["theirs:latest"]))
    before = " ".join(line for orders, line in machine.lines if orders == 0)
    assert all(words in before for words in ("qwen3:8b-fit", "unloads", "theirs:latest"))


def test_replies_that_end_early_give_no_speed_and_are_taken_again():
    machine = Machine(reply_length=lambda number, asked: 2 if number % 2 else asked)
    [model] = machine.bench(found(), quick=False).models
    speeds = model.depths[0].tokens_per_second
    assert (speeds.count, speeds.low, speeds.high) == pytest.approx((5, 100, 100))


def test_even_with_no_time_left_an_early_end_is_tried_again():
    machine = Machine(load_seconds=90, reply_length=lambda n, asked: 2 if n < 3 else asked)
    models = machine.bench(found(CHAT, EMBEDDER)).models
    assert models[0].depths[0].tokens_per_second.count == 1
    assert [model.clients[0].clients for model in models] == [1, 1]
    assert models[1].load.page_cache == "cold"


def test_a_model_that_says_nothing_still_has_its_prompt_timed():
    [model] = Machine(reply_length=lambda number, asked: 1).bench(found()).models
    assert model.depths[0].tokens_per_second is None
    assert model.depths[0].prompt_tokens_per_second.median == pytest.approx(2000, rel=0.01)
    assert any("ended before 8 tokens" in note for note in model.notes)


def test_a_model_that_repeats_one_token_gets_replies_that_ollama_does_not_cut_off():
    machine = Machine(reply_length=lambda number, asked: None if asked > 30 else asked)
    [model] = machine.bench(found()).models
    assert (model.reply_tokens, model.depths[0].tokens_per_second.count) == (24, 3)


def test_samples_that_clients_overlapped_are_counted_and_replaced():
    [model] = Machine(had_clients=lambda number: number in (0, 2, 3)).bench(found()).models
    assert (model.spoiled_samples, model.depths[0].tokens_per_second.count) == (3, 3)
    assert any("overlapped 3 samples" in note for note in model.notes)


@pytest.mark.parametrize("first_spoiled", [0, 1])
def test_with_every_sample_spoiled_there_are_no_figures_and_it_fails(first_spoiled):
    machine = Machine(had_clients=lambda number: number >= first_spoiled)
    host = machine.bench(found())
    assert (host.models[0].depths, host.models[0].clients) == ((), ())
    assert "no usable sample" in host.problems[0]
    assert machine.now < 65


def test_busy_clients_end_the_host_and_an_error_only_its_model():
    def at_depth(mishap):
        return lambda order: mishap if order.get("prompt_tokens") == 2048 else {}

    two = found(CHAT, CHAT | {"serve_as": "short", "context": 1024})
    busy = Machine(mishap=at_depth({"is_busy": True})).bench(two)
    broken = Machine(mishap=at_depth({"error": "DeviceLost"})).bench(two)

    assert (len(busy.models), len(broken.models)) == (1, 2)
    assert "Clients kept the server busy" in busy.problems[0]
    assert broken.problems == ("qwen3:8b-fit failed at a prompt of 2048 tokens: DeviceLost",)
    assert [row.depth for row in broken.models[0].depths] == [128, 512]


@pytest.mark.parametrize("orders", [0, 2])
def test_ctrl_c_gives_no_further_order_and_keeps_the_figures_so_far(orders):
    host = (machine := Machine()).bench(found(), stop_after=orders)
    assert (len(machine.orders), host.problems) == (orders, ("The benchmark was interrupted.",))
    assert [len(model.depths) for model in host.models] == [1] * bool(orders)


@pytest.mark.parametrize(
    ("size", "disk_share", "page_cache"),
    [
        ("qwen3:4b", 1, "cold"),
        ("qwen3:4b", 0, "warm"),
        ("qwen3:4b", 0.4, "mixed"),
        ("qwen3:32b", 1, "warm"),
    ],
)
def test_a_load_is_cold_only_if_the_runner_read_the_disk(size, disk_share, page_cache):
    """A quick run has no time to read the largest from disk."""
    [model] = Machine(disk_share=disk_share).bench(found(CHAT | {"name": size})).models
    assert model.load.page_cache == page_cache


def test_an_embedder_has_texts_and_tokens_a_second_and_no_generation():
    [model] = Machine().bench(found(EMBEDDER, parallel=2)).models
    row, clients = model.depths[0], model.clients[0]
    assert (model.parallel, row.tokens_per_second, model.notes) == (1, None, ())
    assert row.prompt_tokens_per_second.median == pytest.approx(2000, rel=0.01)
    assert clients.texts_per_second.median == pytest.approx(2000 / 32, rel=0.01)


def test_names_that_earlier_plans_served_are_not_measured():
    now = found()
    tag = now["record"]["choices"]["models"][0]["tag"]
    now["served"] |= {
        **served_name("renamed-since", tag, 32768, modified_at="2026-01-01T00:00:00+01:00"),
        **served_name("another-context", tag, 4096, modified_at="2028-01-01T00:00:00Z"),
        **served_name("dropped", "gemma3:4b", 32768, modified_at="2028-01-01T00:00:00Z"),
    }
    assert [model.name for model in Machine().bench(now).models] == ["qwen3:8b-fit"]
    renamed_back = now | {"last_passed": [stored_name("renamed-since")]}
    assert [model.name for model in Machine().bench(renamed_back).models] == ["renamed-since"]


def test_two_names_for_one_tag_are_measured_in_the_plans_order():
    now = found(CHAT | {"serve_as": "coder"}, CHAT | {"serve_as": "poet"})
    now["served"][stored_name("poet")]["modified_at"] = "2028-01-01T00:00:00Z"
    assert [model.name for model in Machine().bench(now).models] == ["coder", "poet"]


@pytest.mark.parametrize(("family", "slots"), [("qwen35", 1), ("qwen35-parallel", 6)])
def test_the_slots_are_those_that_the_names_label_gets_whatever_the_inventory(family, slots):
    [model] = Machine().bench(found(parallel=6, family=family)).models
    assert (model.parallel, model.clients[-1].clients) == (slots, max(slots, 4))


def test_a_load_is_given_longer_than_the_server_gives_it():
    timers = {"OLLAMA_KEEP_ALIVE": "2h", "OLLAMA_LOAD_TIMEOUT": "1h"}
    (machine := Machine()).bench(found(timers=timers))
    order = machine.orders[0]
    assert (order["model"]["load_seconds"], order["keep_alive_seconds"]) == (4200, 7200)


@pytest.mark.parametrize("name", ["Qwen3:8b", "qwen3:8b-fit"])
def test_a_model_is_picked_by_either_name(name):
    host = Machine().bench(found(EMBEDDER, CHAT), wanted=[name])
    assert [model.name for model in host.models] == ["qwen3:8b-fit"]


@pytest.mark.parametrize(
    ("first", "wanted", "problem"),
    [
        ({"record": {}}, [], "has deployed nothing here"),
        ({"record": found()["record"]}, [], "Ollama is not running"),
        (found(record={"store": "/x"}), [], "cannot be read"),
        (found(served={}), [], "qwen3:8b is no longer served"),
        (found(), ["qwen3:8b-fti"], "Did you mean 'qwen3:8b-fit'?"),
    ],
)
def test_with_nothing_to_measure_nothing_is_disturbed(first, wanted, problem):
    host = (machine := Machine()).bench(first, wanted=wanted)
    assert (machine.orders, machine.lines) == ([], [])
    assert problem in host.problems[0]


@pytest.mark.parametrize(
    ("host", "model"),
    [
        (tuned(), CHAT),
        (tuned(), {"name": "gpt-oss:120b", "context": 32768}),
        (radeon.host(radeon.xtx(), ram_bytes=2**37), {"name": "gpt-oss:120b", "context": 32768}),
    ],
)
@pytest.mark.parametrize("edits", [{}, {"parallel": 3, "kv_cache_type": "q4_0"}, {"parallel": 1}])
def test_the_prediction_is_the_deployed_plans_at_each_depth(host, model, edits):
    deployed = deployment(host, models=[model])
    request = planning.build_request(host, settings(models=[model]), deployed.record.version)
    kept = Situation(deployed=deployed.record.choices)

    def planned(depth):
        known = [description(model["name"])], deployed.platform.hardware, kept
        return plan(request.replace(depth=depth), *known).models[0].tokens_per_second

    inventory = {"models": [model], **edits}
    [figures] = Machine().bench(found_on(deployed), host=host, variables=inventory).models

    predicted = [row.predicted_tokens_per_second for row in figures.depths]
    assert predicted == [planned(row.depth) for row in figures.depths]
    assert predicted[0].expected > predicted[-1].expected


def test_the_report_sets_hosts_side_by_side_within_80_columns():
    fast = Machine(reply_length=lambda number, asked: asked - number % 5)
    hosts = {
        "strix": fast.bench(
            found_on(deployment(tuned(), models=[CHAT, EMBEDDER])),
            host=tuned(),
            variables={"models": [CHAT, EMBEDDER]},
        ),
        "gpu-server-17.inference.eu-central-1.example.org": Machine(300, 25).bench(found()),
        "bare": Machine().bench({"record": {}}),
    }
    lines = bench_lines(hosts, 80)
    text = " ".join(" ".join(lines).split())

    assert max(map(len, lines)) <= 80
    assert text.startswith("Side by side Depth")
    for words in (
        "strix qwen3:8b-fit 128 2.0 0.06 1992 100",
        "qwen3:8b-fit 128 2.0 0.43 299 25",
        "100 (100-100)",
        "Left out, for lack of time: prompts of",
        "Texts/s",
        "█████",
        "bare: ollama-deploy has deployed nothing here",
    ):
        assert words in text


def test_a_host_tuned_onto_another_backend_is_measured_as_the_tuned_plan():
    card, faster = radeon.host(radeon.xtx()), with_speeds(backend_rocm={"prompt": 2000})
    deployed = tune(faster, replanner(card, models=[CHAT], tune_seconds="1h")).deployment

    machine = Machine()
    host = machine.bench(found_on(deployed), host=card, variables={"models": [CHAT]})

    assert (host.backend, host.problems) == ("rocm", ())
    assert machine.orders[0]["model"]["load_key"] == deployed.models[0].load_key
