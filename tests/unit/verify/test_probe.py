"""What the probe does, and refrains from, on a simulated server with a GPU."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils import (
    hangs,
    live,
    loading,
    preload,
    preloader,
    probe,
    room,
    turns,
)
from ansible_collections.ollama_deploy.core.plugins.module_utils.api import ApiError
from ansible_collections.ollama_deploy.core.plugins.module_utils.jobs import Job
from ansible_collections.ollama_deploy.core.plugins.module_utils.runners import (
    Loaded,
    RunnerProcess,
)
from ansible_collections.ollama_deploy.core.plugins.module_utils.system import HostError

from ollama_deploy.deploy.questions import fill_for
from ollama_deploy.verify.evidence import Evidence
from ollama_deploy.verify.problems import restart_reason
from tests.unit.deploy.builders import deployment, settings
from tests.unit.strix_halo.machines import tuned
from tests.unit.verify.server_logs import FOUND_NO_GPU, filtered, found_gpu, llama_server

HUNG = "INFO: task llama-server:4242 blocked for more than 122 seconds."
NOW = datetime.now(UTC)
MODEL = {"name": "qwen3:8b", "context": 8192, "preload": True}


class Host:
    """The API, its names, the service, its traffic and the kernel's log in one."""

    pid = 7

    def __init__(self):
        self.start_line, self.load_error, self.hangs_on_load = found_gpu("Vulkan"), None, False
        self.api, self.has_clients, self.claims = self, False, ["completion"]
        self.hung, self.rows, self.loads, self.asked = [], [], [], []

    def evidence(self, api, timeout):
        return {"pid": 7, "version": "0.40.16", "listeners": [], "environment": {}}

    def read_log(self, since=None):
        return llama_server().splitlines() if since else [self.start_line]

    def __contains__(self, name):
        return False  # to the first look, which has tests of its own

    def loaded(self):
        return self.rows

    def refresh(self):
        pass

    def digests(self, name):
        return ["unchanged"]

    weights = digests

    def capabilities(self, name):
        return self.claims

    def is_quiet(self):
        return not self.has_clients

    def requests(self, runner):
        return []

    def load(self, model, keep_alive, timeout=30):
        self.loads.append(keep_alive)
        self.hung = [HUNG] * self.hangs_on_load
        if self.load_error:
            raise self.load_error
        self.rows = [row(model["serve_as"], model["parameters"]["num_ctx"])]

    def call(self, path, request, timeout=30):
        self.asked.append((path, request))
        return {"response": "Paris", "context": [1]}


def row(name, context=8192, size=1, is_held=True, idle_seconds=0):
    kept_for = timedelta(seconds=2**63 / 1e9 if is_held else 300)
    expiry = NOW - timedelta(seconds=idle_seconds) + kept_for
    return {"name": name, "size": size, "context_length": context, "expires_at": expiry.isoformat()}


@pytest.fixture
def host(monkeypatch, tmp_path):
    host = Host()
    stand_ins = {
        "inspect_server": lambda route: host,
        "Api": lambda url: host,
        "Names": lambda api: host,
        "Traffic": lambda server, api: host,
        "hung_gpu_tasks": lambda boot="0": host.hung,
        "find_runners": lambda pid: [RunnerProcess(8, row["name"], 1) for row in host.rows],
        "find_loaded": lambda pid, names, name: next(
            (
                Loaded(row, RunnerProcess(8, "", 1))
                for row in host.rows
                if name.endswith(row["name"])
            ),
            None,
        ),
        "load_of": lambda server, runner: filtered(llama_server()),
        "LOADS": replace(hangs.LOADS, path=tmp_path / "loads.json"),
        "HOST_LOCK": tmp_path / "lock",
        "read_json": lambda path: plan(),
        "TURN_SECONDS": 0,
    }
    for module in (hangs, live, loading, preload, preloader, probe, room, turns):
        for name in stand_ins.keys() & vars(module).keys():
            monkeypatch.setattr(module, name, stand_ins[name])
    monkeypatch.setattr(room, "time", SimpleNamespace(time=NOW.timestamp))
    return host


def plan(**changes):
    variables = {"models": [MODEL | changes], "parallel": 2}
    return deployment(tuned(), **variables).for_host(settings(**variables))


def gather(**changes):
    return Evidence(**probe.gather_evidence(Job(check_mode=False), plan(**changes)))


def test_a_model_is_asked_alone_and_in_each_slot_and_its_load_is_kept(host):
    [model] = gather().models

    assert (len(model.replies), len(model.slot_replies), model.tool_reply) == (2, 2, None)
    assert "load_tensors: offloaded 31/31 layers to GPU" in model.log


def test_a_model_that_claims_tools_is_offered_one(host):
    host.claims = ["completion", "tools"]

    assert gather().models[0].tool_reply == {}
    assert [len(request["tools"]) for path, request in host.asked if path == "/api/chat"] == [1]


def test_a_loaded_model_is_given_no_keep_alive(host):
    """On 0.24, one hangs for good a client's request that is waiting for a reload."""
    host.rows, host.has_clients = [row("qwen3:8b-fit", is_held=False)], True

    assert len(gather().models[0].replies) == 2
    assert (host.loads, any("keep_alive" in request for _, request in host.asked)) == (
        [None],
        False,
    )


@pytest.mark.parametrize("theirs", [row("qwen3:8b-fit", 512), row("theirs", size=10**12)])
def test_a_model_that_clients_are_using_is_not_displaced(host, theirs):
    host.rows, host.has_clients = [theirs], True

    assert (gather().models[0].was_left_to_clients, host.loads) == (True, [])


def test_a_server_that_started_before_its_driver_loads_nothing_and_is_due_a_restart(host):
    """ollama/ollama issue 7669."""
    host.start_line = FOUND_NO_GPU

    assert "found no GPU" in restart_reason(deployment(tuned()), gather())
    assert host.loads == []


def test_a_load_that_hangs_is_never_tried_again_even_after_a_reboot(host):
    host.hangs_on_load, host.load_error = True, ApiError("timed out waiting for llama-server")

    assert [gather().hung_tasks for _ in range(2)] == [(HUNG,), (HUNG,)]
    assert restart_reason(deployment(tuned()), gather()) is None
    host.hung, host.hangs_on_load, host.load_error = [], False, None
    with pytest.raises(HostError, match="has hung the GPU's driver before"):
        gather()
    preloader.Preloader().step()
    assert len(host.loads) == 1
    assert gather(context=4096).models[0].replies


def run_preloader(seconds):
    now = 0
    daemon = preloader.Preloader(lambda: now)
    for now in range(0, seconds, preloader.POLL_SECONDS):  # noqa: B007 (the clock reads it)
        daemon.step()


@pytest.fixture
def server_runs(monkeypatch):
    fixed = plan()
    monkeypatch.setattr(preloader, "read_json", lambda path: fixed)
    monkeypatch.setattr(preloader.processes, "is_running", lambda pid: True)


def test_the_preloader_does_not_repeat_a_load_that_took_the_host_down(host, server_runs):
    hangs.note_load(plan()["models"][0])
    run_preloader(100)
    assert host.loads == []
    assert gather().models[0].replies  # It may have been a power cut, so a person may try.


def test_the_preloader_tries_a_failing_load_ever_more_rarely(host, server_runs):
    host.load_error = ApiError("out of memory")
    run_preloader(3600)
    assert 8 < len(host.loads) < 16


@pytest.mark.parametrize(
    ("rows", "has_clients", "loads"),
    [
        ([], False, [-1]),
        ([], True, []),
        ([row("qwen3:8b-fit")], False, []),
        ([row("qwen3:8b-fit", is_held=False)], False, [-1]),
        ([row("qwen3:8b-fit", is_held=False)], True, []),
        ([row("qwen3:8b-fit", 512, is_held=False)], False, []),
        ([row("theirs", size=10**12)], False, []),
        ([row("theirs", size=10**12, idle_seconds=400)], False, [-1]),
        ([row("qwen3:8b-fit", 512, idle_seconds=200)], False, []),
        ([row("qwen3:8b-fit", 512, idle_seconds=400)], False, [-1]),
    ],
)
def test_the_preloader_gives_way_to_clients(host, server_runs, rows, has_clients, loads):
    host.rows, host.has_clients = rows, has_clients
    run_preloader(100)
    assert host.loads == loads


@pytest.fixture
def crowded(host, monkeypatch):
    """An embedder on the CPU, listed before a model that fills the GPU and so evicts everything."""
    made = plan()
    [chat] = made["models"]
    names = {"serve_as": "embed:cpu", "stored_serve_as": room.full_name("embed:cpu")}
    embedder = chat | names | {"on_gpu": False, "embedding": True, "load_key": "other"}
    made |= {"models": [embedder, chat | {"spare_bytes": 0}], "max_loaded": 3}

    def load(model, keep_alive, timeout=30):
        if all(found["name"] != model["serve_as"] for found in host.rows):
            host.loads.append(model["serve_as"])
            host.rows = [*([] if model["on_gpu"] else host.rows), row(model["serve_as"])]

    monkeypatch.setattr(host, "load", load)
    monkeypatch.setattr(host, "version", lambda: "0.40.16", raising=False)
    monkeypatch.setattr(preloader, "read_json", lambda path: made)
    monkeypatch.setattr(preloader.processes, "is_running", lambda pid: True)
    return made


@pytest.mark.parametrize("before", [[], [row("embed:cpu")]], ids=["empty", "embedder first"])
@pytest.mark.parametrize("loader", ["verification", "run", "service"])
def test_the_gpu_is_loaded_first_and_both_models_stay(host, crowded, before, loader):
    host.rows, job = before, Job(check_mode=False)

    {
        "verification": lambda: probe.gather_evidence(job, crowded),
        "run": lambda: preload.preload(job, crowded),
        "service": lambda: run_preloader(600),
    }[loader]()

    assert host.loads == [found["name"] for found in host.rows] == ["qwen3:8b-fit", "embed:cpu"]


def test_an_embedder_in_use_is_not_evicted_for_a_check(host, crowded):
    host.rows, host.has_clients = [row("embed:cpu")], True

    chat, embedder = Evidence(**probe.gather_evidence(Job(check_mode=False), crowded)).models

    assert (chat.was_left_to_clients, embedder.has_loaded, host.loads) == (True, True, [])


@pytest.fixture
def fill_after(host, monkeypatch):
    """Runs the fill that follows a first pass. Its runner reads a token for each word."""

    def run(change):
        made = plan() | {"fills": {"qwen3:8b-fit": fill_for("full", 8192, 10**10).model_dump()}}
        job = Job(check_mode=False)
        first = probe.gather_evidence(job, made)
        monkeypatch.setattr(host, "call", call)
        monkeypatch.setattr(host, "read_log", lambda since, sync=True: [])
        change()
        return Evidence(**probe.fill_contexts(job, made, first)).models[0]

    def call(path, request, timeout):
        if host.load_error:
            raise host.load_error
        host.rows = [host.rows[0] | {"size_vram": 5}]
        return {"response": "lantern", "prompt_eval_count": len(request["prompt"].split())}

    return run


@pytest.mark.parametrize("is_evicted", [False, True])
def test_the_fill_loads_only_if_it_must_and_placement_is_read_after_it(
    host, fill_after, is_evicted
):
    model = fill_after(lambda: is_evicted and host.rows.clear())

    assert (model.depth > 7800, model.running.size_vram) == (True, 5)
    assert len(host.loads) == 1 + is_evicted


def test_no_fill_begins_while_clients_are_busy(host, fill_after):
    model = fill_after(lambda: setattr(host, "has_clients", True))

    assert (model.fill.was_left_to_clients, model.fill.tokens, len(model.replies)) == (True, 0, 2)


def test_a_runner_that_failed_its_fill_is_unloaded(host, fill_after, monkeypatch):
    monkeypatch.setattr(host, "unload", lambda row: host.rows.remove(row), raising=False)
    monkeypatch.setattr(probe, "TURN_SECONDS", 0.2)

    model = fill_after(lambda: setattr(host, "load_error", ApiError("ErrorDeviceLost")))

    assert (model.fill.error, host.rows) == ("ErrorDeviceLost", [])
