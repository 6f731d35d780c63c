"""A host that someone set up by hand: adopted without loss, and handed back the same way."""

import pytest

from tests.integration.support import (
    DROP_IN,
    DROP_INS,
    SMALL,
    TAG,
    answer,
    deploy,
    files_of,
    plan,
    refusal,
    server_environment,
    stored_names,
    weights_sent_to,
)

OVERRIDE = f"{DROP_INS}/override.conf"
BY_HAND = """[Service]
Environment="OLLAMA_MODELS=/srv/my models" OLLAMA_KEEP_ALIVE=1h
Environment=OLLAMA_NUM_PARALLEL=8 OLLAMA_VULKAN=1
Environment=OLLAMA_ORIGINS=https://chat.example
"""


@pytest.fixture(scope="module")
def by_hand(module_lab):
    host = module_lab.start_host()
    host.write(OVERRIDE, BY_HAND)
    # With no [Service] line, systemd ignores this one.
    host.write(f"{DROP_INS}/zz-ignored.conf", "Environment=OLLAMA_MODELS=/nowhere\n")
    host.run("install -d -m 777 '/srv/my models'")
    host.install_ollama(module_lab.server.install_script_url)
    host.api("/api/pull", {"model": module_lab.server.model_name(TAG), "insecure": True})
    host.run(f"ollama cp {module_lab.server.model_name(TAG)} mine")
    stored_names(host)  # which makes some releases create an empty folder
    return host


def test_a_public_bind_stops_the_run_until_the_inventory_decides(module_lab, by_hand):
    by_hand.write(OVERRIDE, f"{BY_HAND}Environment=OLLAMA_HOST=:11434\n")
    before = files_of(by_hand)
    message = refusal(deploy(module_lab, by_hand))
    unchanged = files_of(by_hand) == before
    by_hand.write(OVERRIDE, BY_HAND)
    assert f"{OVERRIDE} sets OLLAMA_HOST=:11434" in message
    assert unchanged


def test_a_stray_server_on_the_port_is_named(module_lab, by_hand):
    by_hand.run("systemctl stop ollama; systemd-run --unit=stray --uid=deploy ollama serve")
    by_hand.wait_for_ollama()
    pid = by_hand.run("systemctl show --property=MainPID --value stray").stdout.strip()
    by_hand.run("systemctl start ollama")
    message = plan(module_lab, by_hand)["refusal"]
    by_hand.run("systemctl stop stray; systemctl restart ollama")
    assert f"Port 11434 is held by ollama (pid {pid}," in message
    assert "systemctl disable --now stray.service" in message


def test_adoption_downloads_nothing_and_loses_no_setting(module_lab, by_hand):
    # A unit that has hit systemd's start limit refuses a plain restart.
    by_hand.run("for try in $(seq 8); do systemctl restart ollama || true; done")
    assert by_hand.run("systemctl is-failed ollama", check=False).stdout == "failed\n"
    module_lab.server.requests.clear()

    adopted = deploy(module_lab, by_hand, ollama_version=None)

    assert adopted.rc == 0
    assert "Replaces OLLAMA_NUM_PARALLEL=8" in adopted.output
    assert "Drops OLLAMA_VULKAN=1" in adopted.output
    assert weights_sent_to(module_lab, by_hand) == 0
    assert not module_lab.server.requests_for("/releases/|/install.sh")
    assert by_hand.read(OVERRIDE) == BY_HAND
    environment = server_environment(by_hand)
    assert "OLLAMA_VULKAN" not in environment
    assert (
        environment.items()
        >= {
            "OLLAMA_MODELS": "/srv/my models",
            "OLLAMA_KEEP_ALIVE": "1h",
            "OLLAMA_ORIGINS": "https://chat.example",
            "OLLAMA_NUM_PARALLEL": "1",
        }.items()
    )


def test_another_store_is_announced(module_lab, by_hand):
    report = plan(module_lab, by_hand, ollama_models_dir="/srv/other")["report"]
    assert "The store moves from /srv/my models to /srv/other" in " ".join(report.split())


def test_a_model_of_the_users_own_is_not_served_over(module_lab, by_hand):
    source = module_lab.server.model_name(TAG)
    by_hand.api("/api/create", {"model": "coder", "from": source, "parameters": {"top_k": 7}})
    message = plan(module_lab, by_hand, ollama_models=[{"name": TAG, "serve_as": "coder"}])[
        "refusal"
    ]
    by_hand.run("ollama rm coder")
    assert "already the name of another model" in message


def test_a_binary_elsewhere_and_commands_of_the_users_own_are_left_working(module_lab, by_hand):
    by_hand.run("install -D /usr/local/bin/ollama /opt/ollama/ollama")
    own = "ExecStartPre=touch /srv/started\nExecStart=\nExecStart=/opt/ollama/ollama serve\n"
    by_hand.write(OVERRIDE, BY_HAND + own)
    planned = plan(module_lab, by_hand)
    by_hand.write(OVERRIDE, BY_HAND)
    assert (planned["installation"]["reason"], planned["service"]["sandbox"]) == (None, False)


def test_pruning_removes_only_what_a_run_made(module_lab, by_hand):
    models = [{"name": "minilm", "preload": True}]
    run = deploy(module_lab, by_hand, ollama_models=models, ollama_prune_models=True)
    assert run.rc == 0
    assert "returned a vector of 384 numbers" in run.output
    embedder = module_lab.server.model_name("minilm:latest")
    pulled_by_hand = module_lab.server.model_name(TAG)
    assert stored_names(by_hand) == {"mine:latest", pulled_by_hand, embedder, "minilm-fit:latest"}
    assert f"{pulled_by_hand} is no longer planned, but stays" in " ".join(run.output.split())
    inventory = module_lab.inventory(by_hand, **SMALL | {"ollama_models": models})
    assert module_lab.playbook(inventory, "playbooks/verify.yml").rc == 0
    [loaded] = by_hand.api("/api/ps")["models"]
    assert int(loaded["expires_at"][:4]) > 2200


def test_uninstalling_hands_the_server_back(module_lab, by_hand):
    assert (
        module_lab.playbook(module_lab.inventory(by_hand, **SMALL), "playbooks/uninstall.yml").rc
        == 0
    )
    assert not by_hand.exists(DROP_IN)
    by_hand.wait_for_ollama()
    assert server_environment(by_hand)["OLLAMA_NUM_PARALLEL"] == "8"
    assert "Paris" in answer(by_hand, "mine")
