"""Installs that fail, are cut short or are damaged later, and upgrades that must roll back."""

import pytest

from tests.integration.support import (
    DROP_IN,
    DROP_INS,
    answer,
    deploy,
    module,
    refusal,
    server_environment,
    weights_sent_to,
)
from tests.lab.assets.releases import ARCHIVE, CURRENT_VERSION, NEXT_VERSION, PREVIOUS_VERSION

UNIT = "/etc/systemd/system/ollama.service"
INSTALLED = "cd /usr/local; find bin/ollama lib/ollama -type f -printf '%p %s %m\\n' | sort"


@pytest.fixture(scope="module")
def old(module_lab):
    """A working server on the previous release, with settings of the user's own."""
    host = module_lab.start_host()
    assert deploy(module_lab, host, ollama_version=PREVIOUS_VERSION).rc == 0
    host.run(f"sed -i '/^Restart=/i Environment=IN_THE_UNIT=1' {UNIT}")
    host.write(f"{DROP_INS}/override.conf", "[Service]\nEnvironment=IN_A_DROP_IN=1\n")
    return host


@pytest.fixture
def install(module_lab, old):
    server = module_lab.server

    def install(version=CURRENT_VERSION, **options):
        urls = {"script_url": server.install_script_url, "release_url": server.release_url}
        return module(module_lab, old, "install", version=version, **urls, **options)

    yield install
    server.faults.clear()


@pytest.mark.parametrize(
    ("path", "fault", "options", "cause"),
    [
        ("/releases/", {"status": 503}, {}, "The install script ended with status 2"),
        (ARCHIVE, {"cut_after": 5_000_000}, {}, "The install script ended with status 2"),
        ("/install.sh", {"status": 500}, {}, "Could not download"),
        ("/install.sh", {"cut_after": 2000}, {}, "Could not download"),
        ("-rocm", {"status": 404}, {"rocm": True}, "rocm.tar.zst does not exist"),
        (ARCHIVE, {"corrupt": True}, {"method": "archive"}, "but the release lists"),
    ],
)
def test_a_failed_install_leaves_the_old_release_whole(
    module_lab, old, install, path, fault, options, cause
):
    before = old.run(INSTALLED).stdout
    module_lab.server.fault(path, **fault)
    assert cause in install(**options)["msg"]
    assert old.run(INSTALLED).stdout == before


def test_an_install_killed_midway_is_undone_by_the_next(module_lab, old, install):
    before, unit = old.run(INSTALLED).stdout, old.read(UNIT)
    mirror = module_lab.server.mirror
    script = mirror.install_script
    mirror.install_script = f"{script}\nrm -r /usr/local/lib/ollama; kill -9 $PPID"
    killed = install()
    mirror.install_script = script
    assert "killed" in killed["msg"]

    assert install(PREVIOUS_VERSION)["changed"]
    assert (old.run(INSTALLED).stdout, old.read(UNIT)) == (before, unit)


@pytest.mark.parametrize(
    "damage",
    [
        "rm -r /usr/local/lib/ollama",
        "cd /usr/local/bin; head -c 1M ollama >cut; chmod 700 cut; mv cut ollama",
        "find /usr/local/lib/ollama -name 'libggml-cpu*' -delete",
    ],
)
def test_damage_is_repaired_and_both_methods_give_one_layout(old, install, damage):
    before = old.run(INSTALLED).stdout
    old.run(damage)
    assert install(PREVIOUS_VERSION, method="archive")["changed"]
    assert old.run(INSTALLED).stdout == before


def test_the_script_never_reaches_its_driver_installation(old, install):
    old.write("/usr/local/bin/lspci", "#!/bin/sh\necho 3D controller: NVIDIA\n", mode=0o755)
    old.run("rm -r /usr/local/lib/ollama")
    result = install(PREVIOUS_VERSION)
    old.run("rm /usr/local/bin/lspci")
    assert (result["failed"], result["changed"]) == (False, True)
    assert not old.exists("/var/lib/lab-nvidia-driver-installed")
    assert not install(PREVIOUS_VERSION)["changed"]


def test_a_release_that_installs_and_does_not_serve_is_rolled_back(module_lab, old):
    drop_in = old.read(DROP_IN)
    module_lab.server.mirror.publish_broken(NEXT_VERSION)

    failed = deploy(module_lab, old, ollama_version=NEXT_VERSION, ollama_keep_alive="1h")

    assert "broken on purpose" in refusal(failed)
    assert f"rolled back: Ollama {PREVIOUS_VERSION} is running" in refusal(failed)
    assert old.read(DROP_IN) == drop_in
    assert "Paris" in answer(old)


def test_a_stopped_server_is_rolled_back_too_and_a_partial_run_records_nothing(module_lab, old):
    record = old.read("/var/lib/ollama-deploy/deployment.json")
    assert deploy(module_lab, old, "--tags=models", ollama_version=NEXT_VERSION).rc == 0
    assert old.read("/var/lib/ollama-deploy/deployment.json") == record

    old.run("systemctl stop ollama")
    assert "stopped, as it was" in refusal(deploy(module_lab, old, ollama_version=NEXT_VERSION))
    assert PREVIOUS_VERSION in old.run("ollama --version").stdout


def test_an_upgrade_keeps_the_models_and_the_users_settings(module_lab, old):
    module_lab.server.requests.clear()
    assert deploy(module_lab, old, ollama_version=CURRENT_VERSION).rc == 0
    assert old.api("/api/version")["version"] == CURRENT_VERSION
    assert {"IN_THE_UNIT", "IN_A_DROP_IN"} <= server_environment(old).keys()
    assert weights_sent_to(module_lab, old) == 0
    assert not old.exists("/usr/local/lib/ollama-previous")
