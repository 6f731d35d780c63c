"""Judging a GPU server, from log lines and API replies."""

import functools

import pytest

from ollama_deploy.deploy.questions import questions_for
from ollama_deploy.report.deployment import summary_lines
from ollama_deploy.verify.evidence import Evidence
from ollama_deploy.verify.problems import find_problems, restart_reason
from tests.unit.deploy.builders import deployment
from tests.unit.strix_halo.machines import tuned
from tests.unit.verify import server_logs as logs
from tests.unit.verify.server_logs import FOUND_NO_GPU, LIBRARIES, filtered, found_gpu, said

CONTEXT = 8192
SIZE = 294_996_000


@functools.cache
def planned(backend):
    """One host stands for all three, with the backend and the card's name changed."""
    model = {"name": "qwen3:8b", "context": CONTEXT}
    made = deployment(tuned(), models=[model], parallel=2, kv_cache_type="q8_0")
    gpu = made.platform.hardware.gpus[0].replace(name=logs.CARDS[LIBRARIES[backend]])
    platform = "nvidia" if backend == "cuda" else "strix-halo"
    hardware = made.platform.hardware.replace(platform=platform, backend=backend, gpus=(gpu,))
    return made.model_copy(
        update={"platform": made.platform.model_copy(update={"hardware": hardware})}
    )


def reply(response, **more):
    timings = {"prompt_eval_count": 16, "prompt_eval_duration": 242361036}
    timings |= {"eval_count": 24, "eval_duration": 778192412, "load_duration": 1270232241}
    return {"model": "qwen3:8b-fit", "response": response, "done": True, **timings, **more}


def evidence(backend, *, start=None, log=None, size_vram=SIZE, replies=None, hung=(), **more):
    library = LIBRARIES[backend]
    running = {"name": "qwen3:8b-fit", "size": SIZE, "size_vram": size_vram, "details": {}}
    model = {
        "serve_as": planned(backend).models[0].serve_as,
        "running": running | {"context_length": CONTEXT},
        "replies": replies or [reply("The capital of France is Paris."), reply("Marigold")],
        "slot_replies": [reply("walrus"), reply("saffron")],
        "log": filtered(logs.llama_server(library) if log is None else log),
    }
    return Evidence(
        pid=7,
        version=planned(backend).installation.version,
        listeners=[{"address": "127.0.0.1", "port": 11434, "ours": True}],
        environment=planned(backend).environment.public,
        start_log=filtered(*start or [found_gpu(library)]),
        hung_tasks=hung,
        models=[model | more],
    )


def problem(backend="vulkan", **changes):
    [found] = find_problems(planned(backend), evidence(backend, **changes))
    return found


@pytest.mark.parametrize("backend", LIBRARIES)
@pytest.mark.parametrize("runner", [logs.llama_server, logs.llama_runner, logs.go_engine])
def test_a_healthy_gpu_server_passes(backend, runner):
    found = evidence(backend, log=runner(LIBRARIES[backend]))

    assert find_problems(planned(backend), found) == []
    summary = summary_lines(planned(backend), found, {"name": "gpu"})
    assert f"on the GPU ({backend})" in summary[0]
    assert "measured 48 MiB" in "\n".join(summary)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("whole", None),
        ("some-layers", "only 9 of 31 layers"),
        ("no-layers", "only 0 of 31 layers"),
        ("no-gpu", "found no GPU"),
    ],
)
def test_a_real_server_of_the_newer_engine_is_judged_by_its_log(name, expected):
    log = logs.recorded(f"ollama-0.33-{name}")

    problems = find_problems(planned("vulkan"), evidence("vulkan", start=[log], log=log))

    assert expected in problems[0] if expected else problems == []


DROPPED = said("dropping integrated GPU; to enable, set OLLAMA_IGPU_ENABLE=1", "library=Vulkan")
VULKAN_OFF = said("experimental Vulkan support disabled.  To enable, set OLLAMA_VULKAN=1")
NO_FABRIC = "ggml_cuda_init: failed to initialize CUDA: system not yet initialized"


@pytest.mark.parametrize(
    ("backend", "lines", "remedy"),
    [
        pytest.param("vulkan", [DROPPED], "OLLAMA_IGPU_ENABLE=1", id="ollama issue 16690"),
        pytest.param("cuda", [NO_FABRIC], "fabric is not ready", id="ollama issue 12136"),
        pytest.param("cuda", [], "Fabric Manager", id="the same, at the default log level"),
        ("vulkan", [VULKAN_OFF], "OLLAMA_VULKAN=1"),
        ("cuda", [VULKAN_OFF, DROPPED], "nvidia-smi"),
        ("cuda", [said("NVIDIA driver too old", level="WARN")], "ollama_install_driver"),
        ("rocm", [VULKAN_OFF], "/dev/kfd"),
        ("rocm", [said("user overrode visible devices", level="WARN")], "_VISIBLE_DEVICES"),
    ],
)
def test_a_server_without_its_gpu_fails_with_the_cause(backend, lines, remedy):
    found = problem(backend, start=[*lines, FOUND_NO_GPU])

    assert "fell back to the CPU" in found
    assert remedy in found


def test_another_backend_or_a_software_device_fails():
    assert "chose rocm" in problem(start=[found_gpu("ROCm")])
    assert "is on ROCm0" in problem(log=logs.llama_server("ROCm"))
    assert "the CPU" in problem(start=[found_gpu("Vulkan", "llvmpipe (LLVM 19.1.7, 256 bits)")])


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (logs.llama_server(name="some-layers"), "only 20 of 31 layers"),
        (logs.llama_server(name="experts-on-cpu"), "part of 6 layers on the CPU"),
        (logs.llama_server().replace("Vulkan0 KV", "CPU KV"), "48 MiB of its cache on the CPU"),
        (logs.recorded("llama-runner-cpu"), "fell back to the CPU"),
        (logs.recorded("go-engine-cpu"), "fell back to the CPU"),
        ("", "cannot be shown to be on the GPU"),
    ],
    ids=["layers", "experts", "cache", "llama runner", "Go engine", "no log"],
)
def test_the_log_overrules_an_api_that_claims_full_offload(log, expected):
    assert expected in problem(log=log)


def test_the_api_overrules_a_log_that_claims_it():
    assert "141 MiB on the CPU" in problem(size_vram=SIZE // 2)
    assert "fell back to the CPU" in problem(size_vram=0)


def test_a_cause_that_only_the_load_logs_is_named():
    on_cpu = f"{NO_FABRIC}\n{logs.recorded('llama-runner-cpu')}"

    assert "Fabric Manager" in problem("cuda", log=on_cpu, size_vram=0)
    assert "Fabric Manager" in problem("cuda", log=NO_FABRIC, error="the runner has terminated")


def test_a_failed_load_quotes_the_runner():
    line = "alloc_tensor_range: failed to allocate Vulkan0 buffer of size 1073741824"

    assert line in problem(log=line, error="llama-server process has terminated")


def test_a_hung_load_is_the_only_problem_reported():
    head = "INFO: task llama-server:4242 blocked for more than 122 seconds."

    found = problem(hung=[head], error="timed out waiting for llama-server to start")

    assert head in found
    assert "ollama_max_load" in found


def test_a_setting_that_the_runner_dropped_fails():
    assert "a f16 cache" in problem(log=logs.llama_server().replace("(q8_0)", "(f16)"))
    assert "1 slots" in problem(log=logs.llama_server().replace("-np 2", "-np 1"))


@pytest.mark.parametrize(
    "text", ["", "The ship took on rope.", "The capital is Paris.", "的的的的"]
)
def test_rocms_wrong_answers_to_a_long_prompt_fail(text):
    """ollama/ollama issue 17895: empty, fluent, or the last request's, with short prompts right."""
    found = problem("rocm", replies=[reply("Paris"), reply(text)])

    assert "failed the long prompt test" in found
    assert "ollama_backend: vulkan" in found


def test_a_model_may_spend_its_tokens_on_thinking():
    replies = [reply("", thinking=f"It must be {word}, but") for word in ("Paris", "marigold")]

    assert find_problems(planned("vulkan"), evidence("vulkan", replies=replies)) == []


def test_a_reply_with_another_requests_word_fails():
    assert "ollama_parallel: 1" in problem(slot_replies=[reply("walrus"), reply("saffron, walrus")])
    assert "failed the simultaneous" in problem(slot_replies=[reply("walrus"), reply("rope")])


def summary(made=None, **changes):
    lines = summary_lines(made or planned("vulkan"), evidence("vulkan", **changes), {"name": "gpu"})
    return " ".join(" ".join(lines).split())


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        (
            {"tool_calls": [{"function": {"name": "get_weather", "arguments": {"city": "Paris"}}}]},
            'it called get_weather({"city": "Paris"})',
        ),
        ({"content": "Sunny."}, "did not call the one offered: it said 'Sunny.'"),
        ({"error": "error parsing tool call"}, "Ollama said 'error parsing tool call'"),
    ],
)
def test_a_tool_call_is_reported_and_fails_nothing(message, shown):
    assert shown in summary(tool_reply=message)
    assert find_problems(planned("vulkan"), evidence("vulkan", tool_reply=message)) == []


def test_a_slow_model_is_warned_of_unless_clients_shared_it():
    crawling = [reply("Paris", eval_duration=80 * 10**9), reply("Marigold")]
    was_faster = planned("vulkan").replace(last_speeds={"qwen3:8b-fit": 100})

    assert "WARNING: qwen3:8b-fit is slow: it generated 0.3" in summary(replies=crawling)
    assert "the 100.0 of this host's last pass" in summary(was_faster)
    assert "WARNING" not in summary() + summary(replies=crawling, had_clients=True)


def test_a_restart_is_tried_only_where_it_might_help():
    def reason(**changes):
        return restart_reason(planned("vulkan"), evidence("vulkan", **changes))

    spilled = logs.llama_server(name="some-layers")
    assert (
        reason(log=logs.recorded("ollama-0.33-llvmpipe"), load_seconds=3) == "it had lost its GPU"
    )
    assert "had been loaded elsewhere" in reason(log=spilled)
    assert reason(log=spilled, load_seconds=3) is None
    assert reason(replies=[reply("Rome"), reply("Rope")]) is None


def test_a_small_model_may_be_weak_but_not_broken():
    short, long = questions_for(CONTEXT, 135_000_000, on_gpu=True)

    assert [long.is_failed_by(text) for text in ("Rope.", "", "......")] == [False, False, True]
    assert [short.is_failed_by(text) for text in ("Paris", "", "......")] == [False, True, True]


def test_the_long_prompt_reaches_the_fault_and_waits_for_a_slow_reader():
    _, long = questions_for(262144, 122_000_000_000, on_gpu=True)
    words_and_stops = len(long.prompt.split()) + long.prompt.count(".")  # at least a token each

    assert words_and_stops > 4000
    assert long.seconds > 2 * words_and_stops / 11  # tokens a second, as reported for this model


@pytest.mark.parametrize(
    "error",
    [
        "timed out waiting for llama-server to start - ",
        "timed out waiting for llama runner to start - progress 0.00 - ",
        "no usable reply from 127.0.0.1:11434/api/generate: timed out",
    ],
)
def test_a_load_that_times_out_names_the_setting_and_not_memory(error):
    found = problem(error=error)
    assert "OLLAMA_LOAD_TIMEOUT" in found
    assert "memory" not in found
    assert "OLLAMA_LOAD_TIMEOUT" not in problem(error=error, has_loaded=True)


def test_a_lost_vulkan_device_names_the_job_timeout():
    log = "  what():  vk::Queue::submit: ErrorDeviceLost"
    assert "amdgpu.lockup_timeout" in problem(error="EOF", load_seconds=3, log=log)


@pytest.mark.parametrize(("seconds", "is_offered"), [(109, True), (1, False), (None, False)])
def test_the_summary_offers_preloading_after_a_long_load(seconds, is_offered):
    assert ("After a reboot or an idle spell" in summary(load_seconds=seconds)) == is_offered
