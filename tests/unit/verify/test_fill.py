"""Filling a context, on a simulated server with tokenizers of every density."""

import re
import time
from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils import fill
from ansible_collections.ollama_deploy.core.plugins.module_utils.api import ApiError
from ansible_collections.ollama_deploy.core.plugins.module_utils.runners import RunnerProcess

from ollama_deploy.deploy.questions import THINKING_TOKENS, fill_for
from ollama_deploy.verify.evidence import FillEvidence

TOKENIZERS = {
    "pieces": lambda text: len(re.findall(r"\w{1,5}|[^\w ]", text)),
    "two words": lambda text: len(text.split()) // 2,
    "bytes": len,
    "bytes, three for a space": lambda text: len(text) + 2 * text.count(" "),
}
LARGE = 8 * 10**9
REFUSAL = "the input length exceeds the context length"


class Ollama:
    """Its API, its log, and whoever hears of the progress."""

    def __init__(self, context, tokenizer="pieces", system_tokens=10, **reply):
        self.limit, self.count, self.system_tokens = context, TOKENIZERS[tokenizer], system_tokens
        self.reply = {"response": "lantern", "done": True, "done_reason": "stop"} | reply
        self.requests, self.counts, self.log, self.reports = [], [], [], []
        self.report = self.reports.append

    def call(self, path, request, timeout):
        tokens = self.system_tokens + self.count(request.get("prompt") or request["input"])
        self.requests.append(request | {"timeout": timeout})
        if tokens >= self.limit:
            raise ApiError(REFUSAL)
        self.counts.append(tokens)
        return self.answer(request, tokens)

    def answer(self, request, tokens):
        return self.reply | {"embeddings": [[0.5]], "prompt_eval_count": tokens}

    def read_log(self, since, sync=True):
        return self.log


def filler(server, depth="full", context=None, parameters=LARGE, embedding=False):
    model = {"serve_as": "m", "embedding": embedding, "on_gpu": False}
    wanted = fill_for(depth, context or server.limit, parameters).model_dump()
    return fill.Filler(server, server, server, model, wanted, lambda _: RunnerProcess(0, "", 1))


def filled(server, **options):
    (made := filler(server, **options)).run()
    return FillEvidence(**made.found)


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
@pytest.mark.parametrize("context", [512, 1000, 2048, 8192, 40960, 262144])
@pytest.mark.parametrize("system_share", [0.01, 0.5])
def test_a_full_prompt_and_its_reply_fit_the_context(tokenizer, context, system_share):
    server = Ollama(context, tokenizer, int(context * system_share))

    found = filled(server)

    reply_tokens = server.requests[-1]["options"]["num_predict"]
    assert 0.95 * context <= found.tokens <= context - reply_tokens
    assert reply_tokens >= min(context // 64, THINKING_TOKENS)
    assert {request["truncate"] for request in server.requests} == {False}


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_the_steps_add_little_where_nothing_is_cached(tokenizer):
    filled(server := Ollama(262144, tokenizer))

    assert sum(server.counts) < 1.35 * 262144


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
@pytest.mark.parametrize("context", [256, 512, 8192])
def test_an_embedder_is_filled_too(tokenizer, context):
    found = filled(Ollama(context, tokenizer, 2), embedding=True)

    assert (found.tokens >= 0.95 * context, found.vector) == (True, (0.5,))


@pytest.mark.parametrize(
    ("depth", "least", "most"),
    [(1, 1, 100), (4096, 4096, 4200), (32000, 31130, 32768), (10**6, 31130, 32768)],
)
def test_a_number_is_reached_or_stops_at_the_context(depth, least, most):
    found = filled(server := Ollama(32768), depth=depth)

    assert least <= found.tokens < most
    assert server.requests[-1]["options"]["num_predict"] == THINKING_TOKENS


def test_steps_share_their_beginning_and_runs_do_not(monkeypatch):
    monkeypatch.setattr(fill, "random", fill.random.Random(1))
    filled(server := Ollama(8192))
    *_, shorter, longer = (request["prompt"].rsplit("\n", 2)[0] for request in server.requests)
    filled(server)

    assert longer.startswith(shorter)
    assert not server.requests[-1]["prompt"].startswith(longer[:20])


def test_no_request_would_load_the_model_again():
    filled(server := Ollama(8192))

    assert not any({"shift", "keep_alive"} & request.keys() for request in server.requests)


def test_a_server_that_takes_less_than_planned_shows_how_much():
    found = filled(Ollama(2048), context=8192)

    assert (2040 < found.tokens < 2048, found.refusal) == (True, REFUSAL)


def test_a_system_prompt_that_is_too_long_ends_it_at_once():
    found = filled(server := Ollama(2048, system_tokens=3000))

    assert (found.tokens, found.refusal, len(server.requests)) == (0, REFUSAL, 1)


def test_a_template_without_the_prompt_ends_it():
    server = Ollama(8192)
    server.count = lambda text: 0

    assert (filled(server).tokens, len(server.requests)) == (10, 2)


@pytest.mark.parametrize(
    ("context", "reply", "is_asked_again"),
    [
        (8192, {"thinking": "Let me see"}, True),
        (8192, {"response": "<think>Let me see"}, True),
        (8192, {"response": "rope and rope"}, False),
        (65536, {"thinking": "Let me see"}, False),
    ],
)
def test_thinking_that_ran_out_of_room_gets_a_shorter_prompt(context, reply, is_asked_again):
    server = Ollama(context, **{"response": "", "done_reason": "length"} | reply)

    found = filled(server)

    assert (found.tokens >= 0.95 * context, bool(found.second_reply)) == (True, is_asked_again)
    if is_asked_again:
        assert server.requests[-1]["options"]["num_predict"] == THINKING_TOKENS
        assert 0.85 * context < found.second_reply.prompt_eval_count <= context - THINKING_TOKENS


def test_a_reply_that_ollama_breaks_off_as_repetitive_still_has_its_depth():
    server = Ollama(8192)
    counted = server.answer
    server.answer = lambda request, tokens: (
        counted(request, tokens)
        if request["options"]["num_predict"] < 30
        else {"response": "G" * 31, "done": False}
    )

    found = filled(server)

    assert (found.tokens > 7800, found.reply.text) == (True, "G" * 31)


def test_a_crash_keeps_the_depth_that_the_log_shows():
    server = Ollama(65536)
    counted = server.answer

    def crash(request, tokens):
        if tokens < 60000:
            return counted(request, tokens)
        # As Ollama 0.40 logs it, with another figure.
        server.log = ["slot   operator(): id  0 | task 8 | cached n_tokens = 41000, memory_seq_rm"]
        raise ApiError("EOF")

    server.answer, made = crash, filler(server)
    with pytest.raises(ApiError, match="EOF"):
        made.run()

    assert (16000 < made.found["tokens"] < 16500, made.found["reached"]) == (True, 41000)
    assert re.match(r"filling the context of m: past 16,\d+ of 64,480 tokens", server.reports[-1])


def test_a_runner_that_died_between_steps_fails_it_though_ollama_replaced_it():
    server = Ollama(8192)
    server.log = [  # as Ollama 0.24 logs it
        'level=WARN msg="llama runner process no longer running" sys=9 string="signal: killed"'
    ]

    with pytest.raises(ApiError, match="its runner died"):
        filled(server)


def test_the_wait_follows_the_speed_that_was_measured(monkeypatch):
    """At 10 tokens a second to begin with, and slower with depth."""
    server, clock = Ollama(262144), SimpleNamespace(now=0, time=time.time)
    clock.monotonic, counted, needed = lambda: clock.now, server.answer, []
    monkeypatch.setattr(fill, "time", clock)

    def slowly(request, tokens):
        needed.append(tokens / 10 * (1 + tokens / 8192))
        clock.now += needed[-1]
        return counted(request, tokens)

    server.answer = slowly
    filled(server)

    allowed = [request["timeout"] for request in server.requests]
    assert all(seconds < limit for seconds, limit in zip(needed, allowed, strict=True))
    assert allowed[-1] < 4 * needed[-1]


def test_a_runner_that_does_no_work_is_ended(monkeypatch):
    server, ended = Ollama(8192), []
    idle = SimpleNamespace(cpu_seconds=lambda pid: 1, is_running=lambda pid: True)
    stand_ins = {"processes": idle, "end_hung_runners": ended.append}
    stand_ins |= {"in_background": lambda request: Future()}
    for name, value in (stand_ins | {"PATIENT_SECONDS": 0, "WATCH_SECONDS": 0.01}).items():
        monkeypatch.setattr(fill, name, value)

    with pytest.raises(ApiError, match="did no work"):
        filled(server)
    assert len(ended) == 1
