"""From a server's log to the cause of each reload."""

import json
from pathlib import Path

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils import usage

from ollama_deploy.status.reloads import find_reloads

A, B, C = ("a" * 64, "b" * 64, "c" * 64)
REQUEST = '[GIN] 2027/01/02 - 09:51:17 | 200 | 1s | 127.0.0.1 | POST     "/v1/chat/completions"'
POLL = '[GIN] 2027/01/02 - 09:51:17 | 200 | 1ms | 127.0.0.1 | GET      "/api/ps"'
EVICTING = 'msg="llama-server model predicted to exceed available memory, evicting"'
CRASH = 'msg="llama-server terminated" error="signal: aborted (core dumped)"'
FOUND_DEAD = 'msg="llama-server process no longer running" sys=9'
FAILED = 'msg="Load failed" model=/blob error="out of memory"'


def start(keep_alive="5m0s", most=0):
    return (
        f'msg="server config" env="OLLAMA_KEEP_ALIVE:{keep_alive} OLLAMA_MAX_LOADED_MODELS:{most}"'
    )


def launch(weights, context=4096):
    return (
        f'msg="starting llama-server" cmd="x --model /a b/sha256-{weights} --port 9 -c {context}"'
    )


def load(weights, context=4096, count=1):
    return [launch(weights, context), f'msg="loaded runners" count={count}', REQUEST]


def causes(*script):
    """A number in the script lets that many seconds pass."""
    now, lines = 0, []
    for step in script:
        if isinstance(step, int):
            now += step
        else:
            lines += [(str(now), line) for line in ([step] if isinstance(step, str) else step)]
    return [reload.cause for reload in find_reloads(usage.read_events(lines), "5m", "")]


@pytest.mark.parametrize("release", ["0.24", "0.33"])
def test_each_cause_in_a_real_servers_journal(release):
    """With a keep-alive of 8 s and room for one model. The unknown one follows `ollama stop`."""
    journal = (Path(__file__).parent / f"recorded/ollama-{release}.txt").read_text()
    events = usage.read_events(usage.OLLAMAS_OWN.findall(journal))
    reloads = find_reloads(events, "", "")

    expected = ["num_ctx", "num_ctx", "keep_alive", "evicted", "crash", "unknown", "restart"]
    assert [reload.cause for reload in reloads] == expected
    assert reloads[3].evicted_by not in (None, reloads[3].weights)
    assert "s3cret" in journal
    assert "s3cret" not in json.dumps(events)


def test_a_restart_is_not_judged_by_the_keep_alive_that_it_brought():
    assert causes(start(), load(A), 10, start("0s"), load(A)) == ["restart"]


def test_a_preloaded_model_does_not_expire():
    lines = [("0", line) for line in (start(), *load(A))]
    lines += [("9000", line) for line in (start(), *load(A))]
    [reload] = find_reloads(usage.read_events(lines), "5m", "", [f"sha256:{A}"])
    assert reload.cause == "restart"


def test_the_journal_of_the_docker_route_outlasts_its_container():
    journal = (Path(__file__).parent / "recorded/compose-2.26.txt").read_text()
    reloads = find_reloads(usage.read_events(usage.OLLAMAS_OWN.findall(journal)), "", "")
    assert [reload.cause for reload in reloads] == ["num_ctx", "restart"]


@pytest.mark.parametrize(
    ("between", "cause"),
    [
        ([301], "keep_alive"),
        ([200, POLL, 200], "keep_alive"),
        ([200, REQUEST, 200], "unknown"),
        ([10, start()], "restart"),
        ([301, start()], "keep_alive"),
        ([10, CRASH, 900], "crash"),
        ([10, FOUND_DEAD], "crash"),
        (['msg="llama-server terminated" error="signal: killed"'], "unknown"),
        (['msg="llama-server chat error" error="context canceled"'], "unknown"),
        ([10, EVICTING, load(B), 900], "evicted"),
        ([10, load(B)], "unknown"),
        ([301, load(B)], "keep_alive"),
        ([launch(A), FAILED], "failed_load"),
        ([launch(B), CRASH, FOUND_DEAD, FAILED], "unknown"),
    ],
)
def test_what_lies_between_two_loads_gives_the_cause(between, cause):
    assert causes(start(), load(A), *between, load(A)) == [cause]


def test_a_model_kept_for_ever_never_expires():
    assert causes(start("2562047h47m16.854775807s"), load(A), 10**6, load(A)) == ["unknown"]


def test_a_first_load_is_no_reload_unless_the_log_is_too_short_to_tell():
    assert causes(start(), load(A)) == []
    assert causes(load(A), 301, load(A)) == ["unknown", "keep_alive"]


def test_a_name_that_was_created_again_is_not_blamed_on_a_client():
    created = REQUEST.replace("/v1/chat/completions", "/api/create")
    assert causes(start(), load(A), created, load(A, context=8192)) == ["unknown"]


def test_of_several_loaded_models_the_evicted_one_is_the_one_that_loads_again():
    both = [start(), load(A), load(B, count=2)]
    assert causes(*both, EVICTING, load(C, count=2), load(A, count=3)) == ["evicted"]


def test_a_crash_beside_another_model_is_not_guessed_at():
    assert causes(start(), load(A), load(B, count=2), CRASH, load(A, count=2)) == ["unknown"]
