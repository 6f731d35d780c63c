"""A preloaded model comes back by itself, with no controller."""

import time

import pytest

from tests.integration.support import SERVED, TAG, deploy, plan, refusal, wait_for
from tests.lab.commands import LabError

PRELOADED = {"ollama_models": [{"name": TAG, "context": 2048, "preload": True}]}


@pytest.fixture(scope="module")
def server(module_lab):
    host = module_lab.start_host(restart="always", capabilities=["SYS_ADMIN"])
    assert deploy(module_lab, host, **PRELOADED).rc == 0
    return host


def loaded(host):
    """Each model's name and context, and whether it is held for ever."""
    try:
        rows = host.api("/api/ps")["models"]
    except LabError:  # It is starting.
        return []
    return [(row["name"], row["context_length"], int(row["expires_at"][:4]) > 2200) for row in rows]


def wait_until_warm(host):
    wait_for(lambda: loaded(host) == [(SERVED, 2048, True)], pause=0.5)  # Each look costs CPU.
    host.wait_until("! journalctl -u ollama-preload -n 1 | grep Loading")


def test_a_rerun_changes_nothing_and_the_server_keeps_its_sandbox(module_lab, server):
    rerun = deploy(module_lab, server, **PRELOADED)
    assert (rerun.rc, rerun.changed, loaded(server)) == (0, 0, [(SERVED, 2048, True)])
    assert server.run("systemctl show -P ProtectSystem ollama").stdout == "strict\n"


def test_the_preloader_is_restarted_when_its_unit_is_written(module_lab, server):
    pid = "systemctl show -P MainPID ollama-preload"
    before = server.run(f"echo >>/etc/systemd/system/ollama-preload.service; {pid}").stdout
    assert deploy(module_lab, server, **PRELOADED).rc == 0
    assert server.run(pid).stdout not in (before, "0\n")


def test_it_is_loaded_after_a_reboot(server):
    server.run("touch /run/before-the-reboot; systemctl reboot", check=False)
    wait_for(lambda: server.run("[ ! -e /run/before-the-reboot ] && echo up", check=False).stdout)
    wait_until_warm(server)


@pytest.mark.parametrize("victim", ["[o]llama serve", "[-]-model .* --port"])
def test_it_is_loaded_after_a_crash(server, victim):
    before = server.run("pgrep -f -- '[-]-model .* --port'").stdout.strip()
    server.run(f"kill -KILL $(pgrep -f -- '{victim}')")
    server.wait_until(f"pgrep -f -- '[-]-model .* --port' | grep -vx {before}")
    wait_until_warm(server)


@pytest.mark.parametrize("own", [{"keep_alive": 0}, {"keep_alive": 2, "options": {"num_ctx": 512}}])
def test_it_is_loaded_after_a_clients_own_settings(server, own):
    options = {"num_predict": 1} | own.get("options", {})
    server.api("/api/generate", {"model": SERVED, "prompt": "Hello", **own, "options": options})
    wait_until_warm(server)


def test_a_clients_model_is_not_pushed_out(module_lab, server):
    other = module_lab.server.model_name("minilm:latest")
    server.api("/api/pull", {"model": other, "insecure": True})
    server.api("/api/embed", {"model": other, "input": "Hello", "keep_alive": "1h"})
    server.run(f"ollama stop {SERVED}; systemctl restart ollama-preload")
    time.sleep(6)  # three of its rounds
    assert other in [row[0] for row in loaded(server)]
    server.run(f"ollama stop {other}")
    wait_until_warm(server)


def test_a_load_that_hangs_is_not_green(module_lab, server):
    runner = "pgrep -f -- '[-]-model .* --port'"
    server.run(
        f"ollama stop {SERVED}; while {runner}; do :; done\n"
        f"until {runner}; do :; done; kill -STOP $({runner})"
    )
    planned = plan(module_lab, server, **PRELOADED)
    server.run(f"kill -CONT $({runner})")
    assert (planned["is_in_place"], "its runner is hung" in planned["problems"][0]) == (False, True)
    wait_until_warm(server)


def test_it_is_loaded_after_a_rollback(module_lab, server):
    broken = {"ollama_environment": {"OLLAMA_LOAD_TIMEOUT": "1ms"}}
    unloaded = {"ollama_models": [{"name": TAG, "context": 2048}]}
    assert "rolled back" in refusal(deploy(module_lab, server, **unloaded, **broken))
    wait_until_warm(server)


def test_without_preload_the_service_goes_and_the_model_may_expire(module_lab, server):
    resident = [{"name": TAG, "context": 2048, "resident": True}]
    run = deploy(module_lab, server, "--skip-tags=verify", ollama_models=resident)
    assert (run.rc, loaded(server)) == (0, [(SERVED, 2048, False)])
    assert server.run("systemctl is-active ollama-preload", check=False).stdout == "inactive\n"
    assert server.run("find /etc /usr/local/lib -name '*preload*'").stdout == ""
