"""A new host on an old host's volume, which is simulated by a folder that both mount."""

import pytest

from tests.integration.support import SMALL, answer, deploy, weights_sent_to

ON_VOLUME = {"ollama_models_dir": "/mnt/volume/models"}
KEPT = "/mnt/volume/.ollama-deploy-release-*"


@pytest.fixture(scope="module")
def relaunch(module_lab, tmp_path_factory):
    volume = tmp_path_factory.mktemp("volume")
    volume.chmod(0o755)

    def relaunch():
        host = module_lab.start_host(mounts={"/mnt/volume": volume}, zstd=False)
        module_lab.server.requests.clear()
        return host, deploy(module_lab, host, **ON_VOLUME)

    first, run = relaunch()
    assert run.rc == 0
    first.remove()
    return relaunch


def test_it_fetches_neither_weights_nor_the_release_and_runs_no_apt(module_lab, relaunch):
    host, run = relaunch()
    assert run.rc == 0
    assert weights_sent_to(module_lab, host) == 0
    assert not module_lab.server.requests_for("/releases/|/install.sh")
    assert not host.exists("/usr/bin/zstd")
    assert "Paris" in answer(host)
    assert deploy(module_lab, host, **ON_VOLUME).changed == 0
    host.run(f"printf x | dd of=$(ls {KEPT}) bs=1 seek=9000000 conv=notrunc")


def test_a_damaged_copy_is_not_run_but_replaced(module_lab, relaunch):
    host, run = relaunch()
    assert (run.rc, "damaged" in run.output) == (0, True)
    assert module_lab.server.requests_for("/releases/")
    host.run(f"ls {KEPT} | grep $(sha256sum {KEPT} | cut -c-64); chown ollama {KEPT}")


def test_nor_is_one_that_the_service_could_have_written(module_lab, relaunch):
    host, run = relaunch()
    assert (run.rc, host.run(f"stat -c %U {KEPT}").stdout) == (0, "root\n")
    assert module_lab.server.requests_for("/releases/")

    inventory = module_lab.inventory(host, **SMALL, **ON_VOLUME, ollama_remove_models=True)
    assert module_lab.playbook(inventory, "playbooks/uninstall.yml").rc == 0
    assert host.run("find /mnt/volume -mindepth 1").stdout == "/mnt/volume/models\n"
