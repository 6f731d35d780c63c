"""Real workers, locks and files in a temporary folder. Only the waits are shortened."""

import os
import signal
import time
import uuid

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils import jobs, progress
from ansible_collections.ollama_deploy.core.plugins.module_utils.system import HostError, excerpt

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def call(tmp_path, monkeypatch):
    """Returns a maker of runs. Calling a run is what one call of the module does."""
    monkeypatch.setattr(jobs, "WATCH_SECONDS", 0.1)

    def run_of(work):
        token = uuid.uuid4()
        return lambda answer=None: jobs.DetachedJob(tmp_path, token).follow(work, answer)

    return run_of


def until(run, done=lambda status: "progress" not in status, answer=None):
    deadline = time.monotonic() + 60
    while not done(status := run(answer)):
        assert time.monotonic() < deadline, status
    return status


def asking(job):
    return {"heard": [job.ask({"n": n})["said"] for n in (1, 2)]}


def test_questions_are_answered_in_turn_and_an_answer_may_be_sent_twice(call):
    run = call(asking)
    assert until(run)["question"] == {"n": 1}
    for _ in range(2):
        assert until(run, answer={"number": 1, "said": "a"})["question"] == {"n": 2}
    assert until(run, answer={"number": 2, "said": "b"})["heard"] == ["a", "b"]


def test_a_live_run_keeps_the_lock_while_it_waits_for_its_controller(call):
    first, second = call(asking), call(lambda job: {"ran": True})
    until(first)
    until(second, lambda status: "waiting for another run" in status["progress"])
    until(first, answer={"number": 1, "said": "a"})
    assert "progress" in second()
    until(first, answer={"number": 2, "said": "b"})
    assert until(second)["ran"]


def test_a_dead_run_cleans_up_and_then_its_lock_is_taken_over(call, tmp_path):
    def work(job):
        try:
            job.ask({})
        finally:
            job.report("rolling back")
            (tmp_path / "rolled-back").touch()

    dead = call(work)
    until(dead)
    [heartbeat] = tmp_path.glob("*.alive")
    os.utime(heartbeat, (0, time.time() - jobs.SILENT_SECONDS - 1))

    taken_over = until(call(lambda job: {"was_clean": (tmp_path / "rolled-back").exists()}))

    assert taken_over["was_clean"]
    assert "An earlier run did not finish" in taken_over["notes"][0]
    assert "let another run take over" in until(dead)["msg"]


def test_a_run_that_never_answers_is_given_up(call, tmp_path):
    run = call(asking)
    until(run)
    os.utime(next(tmp_path.glob("*.alive")), (0, 0))
    while "result" not in next(tmp_path.glob("*.json")).read_text():
        time.sleep(0.01)
    assert "lost touch" in until(run)["msg"]


def test_a_killed_worker_frees_the_lock(call):
    assert until(call(lambda job: os.kill(os.getpid(), signal.SIGKILL)))["killed"]
    assert until(call(lambda job: None))["changed"] is False


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (HostError("via http://me:pw@proxy"), "via http://***@proxy"),
        (
            OSError(28, "No space left on device", "/a"),
            "/a on the host: No space left on device. Free",
        ),
        (KeyError("size"), "This is a bug in ollama-deploy"),
    ],
)
def test_a_failure_is_explained(call, error, message):
    def work(job):
        raise error

    assert message in until(call(work))["msg"]


def test_check_mode_lists_a_change_and_does_not_make_it():
    outcome = jobs.Job(check_mode=True).outcome(lambda job: {"made": job.will("write it")})
    assert (outcome["changed"], outcome["actions"], outcome["made"]) == (True, ["write it"], False)


def test_the_time_left_does_not_count_a_resumed_part_as_speed(monkeypatch):
    meter, said = progress.Progress(), []
    meter.report = said.append
    for now, share in ((100, 0.5), (160, 0.6)):
        monkeypatch.setattr(time, "monotonic", lambda now=now: now)
        meter.advance("pulling", share, 80 * 10**9)
    assert said[-1] == "pulling: 60% of 80.00 GB, about 4 min left"


@pytest.mark.parametrize(
    "output", ["#  1.0%\n####   45.0%\n", "dlstatus:1:3.0:x\npmstatus:zstd:45.0000:Unpacking\n"]
)
def test_curl_and_apt_are_understood(output):
    assert progress.last_percentage(output) == 0.45


def test_an_excerpt_holds_the_fatal_line_above_a_long_trace():
    log = ["starting", "panic: nil map", *(f"  frame {n}" for n in range(200)), "exited"]
    lines = excerpt("\n".join(log)).splitlines()
    assert (lines[0], lines[-1], len(lines)) == ("panic: nil map", "exited", 8)
