"""When a transaction leaves its gateway and returns. The relay's files are real, but no HAProxy."""

import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils import (
    checkpoint,
    last_pass,
    relay,
    transaction,
)
from ansible_collections.ollama_deploy.core.plugins.module_utils.relay_state import RelayState

from tests.unit.transaction.test_transaction import Controller, fail_with, host

__all__ = ["host"]

OUT = ["wait", "turn", "unverified", "holding", "drain"]


@pytest.fixture
def gateway(host, tmp_path, monkeypatch):
    events, ask = [], Controller.ask

    class NotedState(RelayState):
        def set(self, state, *arguments, **options):
            events.extend([state] * (events[-1:] != [state]))
            super().set(state, *arguments, **options)

    def answer(job, question):
        if question["kind"] != "turn":
            events.append(question["kind"])
            return ask(job, question)
        assert question["names"] == ["chat:fit"]
        events.append("turn" if "wait" in events else "wait")
        return {"wait": events[-1] == "wait"}

    @contextmanager
    def drained(*_):
        events.append("drain")
        yield

    state = NotedState(tmp_path, tmp_path)
    (tmp_path / "haproxy.cfg").touch()
    (tmp_path / "member.json").write_text('{"models": [{"name": "chat:fit"}]}')
    state.file.write_text("0: serving\n")
    monkeypatch.setattr(Controller, "ask", answer)
    monkeypatch.setattr(transaction, "preload", lambda *_: events.append("preload"))
    monkeypatch.setattr(last_pass, "RelayState", lambda: state)
    stand_ins = {"RelayState": lambda: state, "drained": drained, "NOTICE_SECONDS": 0}
    for name, stand_in in (stand_ins | {"current_server": lambda: host.server}).items():
        monkeypatch.setattr(relay, name, stand_in)
    return SimpleNamespace(events=events, state=state)


def test_a_restart_waits_for_its_turn_and_returns_after_the_preload(host, gateway):
    host.run("new")
    assert gateway.events == [*OUT, "holding", "verdict", "preload", "serving"]


def test_a_run_that_restarts_nothing_never_leaves(host, gateway):
    host.run("old")
    host.run("new", check_mode=True)
    assert gateway.events == ["verdict", "preload", "preload"]


def test_a_host_with_no_relay_asks_for_no_turn(host, gateway):
    (gateway.state.config_dir / "haproxy.cfg").unlink()
    host.run("new")
    assert gateway.events == ["drain", "verdict", "preload"]


def test_a_release_is_downloaded_before_the_turn_and_swapped_after_the_drain(
    host, gateway, monkeypatch
):
    def ensure_release(_job, _wanted, _before_change, _kept, before_swap):
        gateway.events.append("download")
        before_swap()
        gateway.events.append("swap")

    monkeypatch.setattr(transaction, "ensure_release", ensure_release)
    host.run("new")
    assert gateway.events[:7] == ["download", *OUT, "swap"]


def test_a_restart_that_a_verdict_asks_for_steps_out_too(host, gateway, monkeypatch):
    monkeypatch.setattr(Controller, "restart_reason", "it hung")
    host.run("old", problems=["It is hung."])
    assert gateway.events == ["verdict", *OUT, "verdict", "unverified"]


def test_a_rollback_returns_the_host(host, gateway):
    host.run("new", problems=["It is wrong."])
    assert (gateway.events[:5], gateway.events.count("serving")) == (OUT, 1)
    assert gateway.events[-2:] == ["drain", "serving"]


def test_a_rollback_does_not_vouch_for_a_host_that_was_unverified(host, gateway):
    gateway.state.set("unverified")
    host.run("new", problems=["It is wrong."])
    assert gateway.events[-1] == "unverified"


def test_a_rollback_that_fails_holds_no_request(host, gateway, monkeypatch):
    monkeypatch.setattr(checkpoint, "restart", fail_with("Ollama did not start."))
    host.run("new", problems=["It is wrong."])
    assert (gateway.events[-1], "serving" in gateway.events) == ("unverified", False)


def test_a_dead_runs_change_is_undone_without_a_turn(host, gateway):
    checkpoint.Checkpoint([host.file], "native", "url", "/none").before_server_change()
    host.server.run_id = "restarted"
    gateway.state.file.write_text("0:1 holding\n")
    assert host.run("new", ["models"])["stale"]
    assert gateway.events == ["unverified", "holding", "drain", "drain", "serving"]


def test_a_host_that_tags_left_unverified_returns_at_its_next_verification(host, gateway):
    host.run("new", ["server"])
    assert gateway.events == [*OUT, "unverified"]
    assert host.run("new")["actions"] == ["return the host to the gateway"]
    assert not gateway.state.is_out


def test_the_last_pass_does_not_stand_for_a_host_that_is_out(gateway, monkeypatch):
    monkeypatch.setattr(last_pass, "read_json", lambda _: {"host": "same", "plan": "p"})
    monkeypatch.setattr(last_pass, "_fingerprint", lambda *_: "same")
    assert last_pass.standing_pass(None, None) == {"plan": "p"}
    gateway.state.set("unverified")
    assert last_pass.standing_pass(None, None) is None


@pytest.mark.parametrize(("seconds", "holds_again"), [(1, True), (600, False)])
def test_requests_are_not_held_through_a_long_download(gateway, monkeypatch, seconds, holds_again):
    now = [0]
    monkeypatch.setattr(relay, "time", SimpleNamespace(monotonic=lambda: now[0], sleep=time.sleep))
    with relay.Relay(Controller((), check_mode=False), 300) as stepping:
        stepping.hold()
        with stepping.holding_briefly():
            lease = gateway.state.file.read_text().split()[0]
            assert int(lease.removeprefix("0:")) <= time.time() + relay.LEASE_SECONDS
            gateway.events.append("download")
            now[0] = seconds
        assert (gateway.events[-1] == "holding") == holds_again
