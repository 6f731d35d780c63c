"""A server that works as it is, with a hardened unit, a store on a share and linked weights."""

import pytest
from packaging.version import Version

from tests.integration.support import (
    DROP_INS,
    SMALL,
    TAG,
    answer,
    deploy,
    plan,
    prepare_store,
    server_pid,
    weights_file,
)
from tests.lab import CURRENT_VERSION

SHARE = "/mnt/share/models"
# From 0.40 Ollama sets the mode of what it pulls, so only a share of its own works at all.
OWNER = "ollama" if Version(CURRENT_VERSION) >= Version("0.40") else "nobody"
OVERRIDE = f"{DROP_INS}/override.conf"
HARDENED = "[Service]\nProtectSystem=strict\nReadWritePaths=/usr/share/ollama /mnt/share\n"


@pytest.fixture(scope="module")
def server(module_lab):
    """bindfs simulates the share: all may write, and nothing can change its owner."""
    host = module_lab.start_host(capabilities=["SYS_ADMIN"], devices=["/dev/fuse"])
    host.run(
        f"""apt-get update; apt-get install --yes bindfs; mkdir /srv/disk /mnt/share
        useradd --system --user-group --create-home --home-dir /usr/share/ollama ollama
        bindfs -u {OWNER} -p a+rwX --chown-deny --chgrp-deny /srv/disk /mnt/share"""
    )
    host.write(OVERRIDE, f"{HARDENED}Environment=OLLAMA_MODELS={SHARE}\n")
    host.install_ollama(module_lab.server.install_script_url)
    host.api("/api/pull", {"model": module_lab.server.model_name(TAG), "insecure": True})
    weights = weights_file(module_lab, store=SHARE)
    host.run(
        f"""chmod 755 /home/deploy; install -o deploy -m 644 {weights} /home/deploy/model.gguf
        ln -sf /home/deploy/model.gguf {weights}
        systemd-run --unit=bridge python3 -m http.server --bind {host.address} 11434"""
    )
    host.wait_until(f"curl -sf {host.address}:11434")
    return host


def test_it_is_adopted_and_a_second_pass_changes_nothing(module_lab, server):
    run = deploy(module_lab, server)
    assert run.rc == 0
    assert "of bridge.service, which is left as it is" in " ".join(run.output.split())
    assert "Paris" in answer(server)
    assert server.run("stat -c %U /home/deploy/model.gguf").stdout == "deploy\n"
    assert prepare_store(module_lab, server, SHARE)["actions"] == []


@pytest.mark.parametrize("sandbox", [True, False])
def test_a_store_in_a_hidden_home_is_let_through_and_no_more(module_lab, server, sandbox):
    server.write(OVERRIDE, f"{HARDENED}ProtectHome=true\n")
    server.run("systemctl daemon-reload")
    variables = {"ollama_models_dir": "/home/my models", "ollama_sandbox": sandbox}
    assert prepare_store(module_lab, server, "/home/my models", **variables).get("msg") is None
    inside = f"cd /proc/{server_pid(server)}/root/home; ls; touch 'my models/blobs'"
    assert server.run(inside, user="ollama").stdout == "my models\n"
    assert prepare_store(module_lab, server, "/home/my models", **variables)["actions"] == []


def test_a_path_that_the_unit_shuts_out_is_named_beforehand(module_lab, server):
    server.write(OVERRIDE, f'{HARDENED}InaccessiblePaths="-/srv/a b"\n')
    server.run("systemctl daemon-reload")
    refusal = plan(module_lab, server, ollama_models_dir="/srv/a b/models")["refusal"]
    assert "InaccessiblePaths=/srv/a b," in refusal


def test_uninstalling_keeps_a_store_in_our_state_folder(module_lab, server):
    store = "/var/lib/ollama-deploy/models"
    assert not prepare_store(module_lab, server, store, ollama_models_dir=store)["failed"]
    server.write(blob := f"{store}/blobs/sha256-{'0' * 64}", "")
    run = module_lab.playbook(module_lab.inventory(server, **SMALL), "playbooks/uninstall.yml")
    assert (run.rc, server.exists(blob)) == (0, True)
    assert server.run("ls -A /var/lib/ollama-deploy").stdout == "models\n"
