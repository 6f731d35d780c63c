"""A job's dealings with a real relay. Ollama, its drain and the controller are simulated."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils import relay as stepping
from ansible_collections.ollama_deploy.core.plugins.module_utils.jobs import Job

from ollama_deploy.gateway import relay as rendering
from tests.lab.waiting import until
from tests.proxy.running_relay import RunningRelay, answer


class Controller(Job):
    def ask(self, question):
        return {"wait": False}


@pytest.fixture
def running(monkeypatch):
    monkeypatch.setattr(rendering, "RETRY_MS", 50)
    with RunningRelay() as running:
        server = SimpleNamespace(url=lambda: f"http://127.0.0.1:{running.ollama.server_port}")
        monkeypatch.setattr(stepping, "current_server", lambda: server)
        monkeypatch.setattr(stepping, "drained", lambda *_: nullcontext())
        monkeypatch.setattr(stepping, "NOTICE_SECONDS", 0)
        running.write()
        running.start()
        yield running


def relay_of(running):
    return stepping.Relay(Controller(check_mode=False), 300, running.state)


def test_ollama_moves_to_another_port_before_the_relays_files_say_so(running):
    with relay_of(running) as relay:
        relay.clear_the_way()
        held = running.send()
        running.ollama.stop()
        until(lambda: not running.state.reaches_ollama())
        running.start_ollama()
        relay.step_in()
    assert (running.health(), answer(held)["port"]) == (200, running.ollama.server_port)


def test_a_job_that_ends_without_stepping_in_lets_requests_pass(running):
    with relay_of(running) as relay:
        relay.hold()
        held = running.send()
        running.await_knock("hold")
    assert (running.health(), answer(held)["size"]) == (404, 2)


def test_a_relay_that_is_not_running_does_not_stop_a_change(running):
    running.stop()
    with relay_of(running) as relay:
        relay.hold()
        relay.step_in()
    running.start()
    assert running.health() == 200
