"""The host's side, against a simulated scheduler. tests/integration has the real one."""

import itertools
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils import (
    as_found,
    bench,
    timing,
    turns,
)
from ansible_collections.ollama_deploy.core.plugins.module_utils.api import ApiError
from ansible_collections.ollama_deploy.core.plugins.module_utils.jobs import Job
from ansible_collections.ollama_deploy.core.plugins.module_utils.names import full_name
from ansible_collections.ollama_deploy.core.plugins.module_utils.runners import (
    Loaded,
    RunnerProcess,
)

REQUEST = '[GIN] 2027/01/02 - 12:00:00 | 200 | 1s | 127.0.0.1 | POST     "/api/generate"'
OURS, THEIRS = "ours:latest", "theirs:latest"
MODEL = {"serve_as": OURS, "stored_serve_as": full_name(OURS), "embedding": False}
MODEL |= {"on_gpu": False, "load_seconds": 9}
LOAD = {"kind": "load", "model": MODEL, "repeats": 1, "from_disk": False, "keep_alive_seconds": 300}
LOAD["seconds"] = 60
ASK = LOAD | {"kind": "clients", "clients": 1, "prompt_tokens": 64, "reply_tokens": 20, "tries": 4}


class Ollama:
    """The server with its API, names and traffic. It has room for one model."""

    pid = 7

    def __init__(self):
        self.api, self.model, self.log, self.requests = self, None, [], []
        self.tokens_per_word, self.longest_reply, self.meanwhile = 1, 99, lambda: None
        self.quiet, self._pids = True, itertools.count()

    def call(self, path, request, timeout=None):
        wanted = request["model"], request.get("options", {}).get("num_ctx", 2048)
        if not (self.model and self.state[:2] == wanted):
            self.model = SimpleNamespace(key=wanted, keep_alive=300, pid=next(self._pids))
        self.model.keep_alive = request.get("keep_alive", self.model.keep_alive)
        self.model.used_at = time.time()
        self.log.append((time.time(), f'{REQUEST[:-1]}{turns.MARK}"'))

    def stream(self, path, request, timeout):
        self.call(path, request)
        self.requests.append(request)
        self.meanwhile()
        yield {"response": "a"}
        yield {
            "prompt_eval_count": len(request["prompt"].split()) * self.tokens_per_word,
            "eval_count": min(request["options"]["num_predict"], self.longest_reply),
        }

    @property
    def state(self):
        return self.model and (*self.model.key, self.model.keep_alive)

    def rows(self, *_):
        if not self.model:
            return []
        name, context, seconds = self.state
        expiry = datetime.fromtimestamp(self.model.used_at + (seconds if seconds > 0 else 9e9), UTC)
        return [{"name": name, "context_length": context, "expires_at": expiry.isoformat()}]

    running = rows

    def runners(self, pid):
        return [RunnerProcess(self.model.pid, "", 1)] if self.model else []

    def find_loaded(self, pid, names, name):
        rows = [row for row in self.rows() if full_name(row["name"]) == name]
        return Loaded(rows[0], self.runners(pid)[0]) if rows else None

    def unload(self, row):
        self.model = None

    def capabilities(self, name):
        return ["completion"]

    def read_log(self, since):
        return [line for at, line in self.log if at >= since]

    def is_quiet(self):
        return self.quiet


@pytest.fixture
def ollama(monkeypatch):
    ollama = Ollama()

    def load(job, api, server, model, keep_alive):
        api.call("", {"model": model["serve_as"], "keep_alive": keep_alive})

    stand_ins = {
        **{"Traffic": lambda server, api: ollama, "load": load, "loaded_rows": ollama.rows},
        **{"find_runners": ollama.runners, "find_loaded": ollama.find_loaded},
        **{"PAUSE_SECONDS": 0, "TURN_SECONDS": 0.2},
        "hangs": SimpleNamespace(hung_gpu_tasks=list),
    }
    for module, (name, stand_in) in itertools.product((bench, as_found, turns), stand_ins.items()):
        if hasattr(module, name):
            monkeypatch.setattr(module, name, stand_in)
    return ollama


@pytest.fixture
def rig(ollama):
    return bench.Rig(Job(check_mode=False), ollama, ollama, None)


@pytest.mark.parametrize(
    "state", [None, (OURS, 2048, -1), (OURS, 512, 120), (THEIRS, 4096, -1), (THEIRS, 2048, 7200)]
)
def test_what_was_loaded_comes_back_with_its_context_and_keep_alive(ollama, rig, state):
    if state:
        name, context, keep_alive = state
        ollama.call("", {"model": name, "options": {"num_ctx": context}, "keep_alive": keep_alive})
        ollama.model.used_at -= 100  # The time that is left is not the keep-alive.

    rig.carry_out(LOAD)

    assert ollama.state == (OURS, 2048, bench.HOLD_SECONDS)
    assert (rig.put_back(), ollama.state) == ([], state)


def test_a_model_that_does_not_come_back_is_reported(ollama, rig, monkeypatch):
    def refuse(*_):
        raise ApiError("out of memory")

    ollama.call("", {"model": THEIRS})
    rig.carry_out(LOAD)
    monkeypatch.setattr(ollama, "call", refuse)

    assert rig.put_back() == [f"{THEIRS} was loaded, and is not now: out of memory"]


@pytest.mark.parametrize(("seconds", "samples"), [(600, 3), (0, 1)])
def test_repeats_end_when_their_time_is_up(rig, seconds, samples):
    assert len(rig.carry_out(LOAD | {"repeats": 3, "seconds": seconds})["samples"]) == samples


def test_a_busy_server_is_left_alone(ollama, rig):
    ollama.call("", {"model": OURS})
    ollama.quiet = False
    assert (rig.carry_out(LOAD), rig.put_back()) == ({"samples": [], "is_busy": True}, [])
    assert len(ollama.log) == 1


@pytest.mark.parametrize("is_finished", [True, False])
def test_a_clients_request_marks_the_sample_and_keeps_its_model_loaded(ollama, rig, is_finished):
    def client():
        ollama.log += [(time.time(), REQUEST)] * is_finished
        ollama.quiet = is_finished

    rig.carry_out(LOAD)
    [alone] = rig.carry_out(ASK)["samples"]
    ollama.meanwhile = client
    [overlapped] = rig.carry_out(ASK)["samples"]

    assert (alone["had_clients"], overlapped["had_clients"]) == (False, True)
    assert (rig.put_back(), ollama.state) == ([], (OURS, 2048, 300))


def test_a_model_that_a_client_pushed_out_is_loaded_before_the_next_sample(ollama, rig):
    rig.carry_out(LOAD)
    ollama.call("", {"model": THEIRS})
    rig.carry_out(ASK)
    assert [request["options"]["num_predict"] for request in ollama.requests] == [4, 4, 20]


def test_a_client_whose_reply_ends_early_asks_for_the_rest(ollama, rig):
    rig.carry_out(LOAD)
    ollama.longest_reply = 8
    [sample] = rig.carry_out(ASK)["samples"]
    assert [reply["eval_count"] for reply in sample["replies"]] == [8, 8, 4]
    assert not sample["had_clients"]


@pytest.mark.parametrize("tokens_per_word", [1, 4])
def test_prompts_have_the_length_asked_for_with_any_tokenizer(ollama, tokens_per_word):
    ollama.tokens_per_word = tokens_per_word
    stopwatch = timing.Stopwatch(ollama, OURS, 9)
    stopwatch.warm_up()
    counts = [stopwatch.generate(tokens, 8)["prompt_eval_count"] for tokens in (1024, 4096)]
    assert counts == pytest.approx([1024, 4096], rel=0.1)


def test_only_a_seed_repeats_a_prompt(ollama):
    stopwatch = timing.Stopwatch(ollama, OURS, 9)
    for seed in (None, None, 5, 5):
        stopwatch.generate(200, 8, seed)
    openings = [tuple(request["prompt"].split()[:8]) for request in ollama.requests]
    assert (len(set(openings)), openings[2]) == (3, openings[3])
    assert all(request["raw"] and "keep_alive" not in request for request in ollama.requests)


def test_a_names_own_stop_words_and_length_are_overridden_and_its_sampling_is_not(ollama):
    timing.Stopwatch(ollama, OURS, 9).generate(200, 8)
    assert ollama.requests[0]["options"] == {"num_predict": 8, "stop": [], "seed": -1}
