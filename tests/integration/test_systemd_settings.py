"""A service that is set up in the less usual ways that systemd allows, and has secrets."""

import pytest

from tests.integration.support import DROP_INS, SMALL, deploy, module, plan, refusal

UNITS = "/etc/systemd/system"
WRAPPER = (
    "#!/bin/sh\n[ ! -e /etc/wrong ] || export HF_TOKEN=wr0ng-one\n/usr/local/bin/ollama serve\n"
)
BY_HAND = """[Service]
ExecStart=
ExecStart=/usr/local/bin/start-server
Environment=OLLAMA_MODELS=%S/%N
StateDirectory=ollama
EnvironmentFile=/etc/default/ollama
Slice=ai-chat.slice
"""
SECRETS = {"HF_TOKEN": "hunter2-token", "HTTPS_PROXY": "http://me:hunter2/ x@127.0.0.1:9"}


@pytest.fixture(scope="module")
def server(module_lab):
    host = module_lab.start_host(ram="16GiB")
    host.install_ollama(module_lab.server.install_script_url)
    return host


def test_a_file_in_place_of_the_folder_of_drop_ins_is_refused(module_lab, server):
    server.write(DROP_INS, "OLLAMA_DEBUG=1\n")
    message = plan(module_lab, server)["refusal"]
    server.run(f"rm {DROP_INS}")
    assert f"{DROP_INS} is a file, where a folder is needed" in message


def test_settings_and_caps_are_the_same_before_and_after_a_reload(module_lab, server):
    def surveyed():
        found = module(module_lab, server, "survey")["survey"]
        return {key: found[key] for key in ("assignments", "memory_caps", "unit_commands")}

    server.write("/usr/local/bin/start-server", WRAPPER, mode=0o755)
    server.write("/etc/default/ollama", "OLLAMA_HOST=localhost\nOLLAMA_FLASH_ATTENTION='true'\n")
    server.write(f"{DROP_INS}/override.conf", BY_HAND)
    server.write(f"{UNITS}/service.d/all.conf", '[Service]\nEnvironment="OLLAMA_REMOTES=a \\"$b"\n')
    server.write(f"{UNITS}/ai-.slice.d/cap.conf", "[Slice]\nMemoryMax=50%\n")
    server.write(f"{UNITS}/ai.slice", "[Slice]\nMemoryHigh=2G\n")
    before = surveyed()
    server.run("systemctl daemon-reload; systemctl restart ollama")
    server.wait_for_ollama()

    assert surveyed() == before
    values = {found["name"]: found["value"] for found in before["assignments"]}
    assert (values["OLLAMA_MODELS"], values["OLLAMA_REMOTES"]) == ("/var/lib/ollama", 'a "$b')
    caps = [(cap["setting"], cap["unit"]) for cap in before["memory_caps"]["native"]]
    assert caps == [("MemoryMax", "ai-chat.slice"), ("MemoryHigh", "ai.slice")]


def test_it_is_adopted_with_no_secret_shown_and_a_rerun_is_fast(module_lab, server):
    # The lab's registry is plain HTTP, so the proxy is never used.
    run = deploy(module_lab, server, "-vvv", "--diff", ollama_environment=SECRETS)
    assert run.rc == 0
    assert "hunter2" not in run.output
    again = plan(module_lab, server, ollama_environment=SECRETS)
    assert (again["is_in_place"], again["store"]) == (True, "/var/lib/ollama")
    assert "MemoryHigh=2.0 GiB on ai.slice" in " ".join(again["notes"])


def test_a_wrong_secret_fails_verification_unseen(module_lab, server):
    server.run("touch /etc/wrong; systemctl restart ollama")
    server.wait_for_ollama()
    inventory = module_lab.inventory(server, **SMALL, ollama_environment=SECRETS)
    run = module_lab.playbook(inventory, "playbooks/verify.yml", "-vvv")
    assert "has another value of HF_TOKEN" in refusal(run)
    assert not any(secret in run.output for secret in ("hunter2", "wr0ng"))


FRONT = """#!/usr/bin/python3
import os, socket, subprocess
with socket.create_server(("127.0.0.1", 11434)) as port:
    behind = os.environ | {"OLLAMA_HOST": "127.0.0.1:11500"}
    subprocess.Popen(["/usr/local/bin/ollama", "serve"], env=behind)
    while True:
        port.accept()[0].close()
"""


def test_a_wrapper_that_holds_the_port_itself_is_the_server(module_lab, server):
    server.write("/usr/local/bin/start-server", FRONT, mode=0o755)
    server.run("systemctl restart ollama")
    server.wait_until("curl --silent 127.0.0.1:11500")
    listeners = module(module_lab, server, "survey")["survey"]["server"]["listeners"]
    assert [found["port"] for found in listeners if found["ours"]] == [11434]
