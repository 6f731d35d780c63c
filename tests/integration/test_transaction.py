"""A run is one transaction under one lock: it ends committed or rolled back, whatever happens."""

import json
import shutil

import pytest

from tests.integration.support import (
    DROP_IN,
    DROP_INS,
    SMALL,
    STORE,
    TAG,
    answer,
    deploy,
    files_of,
    refusal,
    server_environment,
    server_pid,
    stored_names,
    wait_for,
)
from tests.lab.assets.releases import CURRENT_VERSION, NEXT_VERSION, PREVIOUS_VERSION
from tests.lab.controller import PROJECT

STATE = "/var/lib/ollama-deploy"
RECORD, LEDGER = f"{STATE}/deployment.json", f"{STORE}/.ollama-deploy.json"
RECEIPT = "/usr/local/lib/ollama/.ollama-deploy.json"
LARGER = "smol:135m-instruct-q8_0"


@pytest.fixture(scope="module")
def server(module_lab):
    host = module_lab.start_host(capabilities=["NET_ADMIN"])
    assert deploy(module_lab, host).rc == 0
    module_lab.server.mirror.publish_broken(NEXT_VERSION)
    return host


def test_a_template_that_only_an_upgrade_changed_is_rolled_back(module_lab, server, tmp_path):
    upgraded = tmp_path / "project"
    unneeded = shutil.ignore_patterns(".*", "tests", "__pycache__")
    shutil.copytree(PROJECT, upgraded, symlinks=True, ignore=unneeded)
    with next(upgraded.rglob("override.ollama-deploy.conf")).open("a") as template:
        template.write("ExecStartPre=/bin/false\n")
    before = server.read(DROP_IN)

    run = module_lab.playbook(
        module_lab.inventory(server, **SMALL),
        cwd=upgraded,
        environment={"PYTHONPATH": f"{upgraded}/src"},
    )

    assert "rolled back" in refusal(run)
    assert len(run.failures) == 1
    assert server.read(DROP_IN) == before
    assert "Paris" in answer(server)


def test_a_run_without_verification_is_kept_when_a_later_run_fails(module_lab, server):
    assert deploy(module_lab, server, ollama_allow_from=["192.0.2.0/24"]).rc == 0
    assert deploy(module_lab, server, "--skip-tags=verify").rc == 0

    failed = deploy(module_lab, server, ollama_version=NEXT_VERSION)

    assert "rolled back" in refusal(failed)
    assert server.run("ss -Hltn sport = 11434").stdout.split()[3::5] == ["127.0.0.1:11434"]
    assert not server.exists(f"{STATE}/checkpoint")


def test_a_unit_that_someone_else_enabled_restarts_nothing(module_lab, server):
    assert deploy(module_lab, server).rc == 0
    server.write(
        "/etc/systemd/system/other.service",
        "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n",
    )
    pid = server_pid(server)
    for arguments in ((), ("-e", "ollama_full_check=true")):  # with the fast path, and without
        server.run("systemctl reenable --no-reload other.service")
        assert (deploy(module_lab, server, *arguments).changed, server_pid(server)) == (0, pid)


def test_an_edit_that_systemd_has_not_loaded_is_put_into_effect(module_lab, server):
    server.write(f"{DROP_INS}/override.conf", "[Service]\nEnvironment=BY_HAND=1\n")
    server.run("systemctl restart ollama")  # on the unit as systemd last read it
    server.wait_for_ollama()
    assert deploy(module_lab, server).rc == 0
    assert server_environment(server)["BY_HAND"] == "1"


def test_a_release_that_does_not_exist_restarts_nothing_then_or_later(module_lab, server):
    pid = server_pid(server)
    failed = deploy(module_lab, server, ollama_version="0.99.99", ollama_keep_alive="4h")
    assert "is running as before" in refusal(failed)
    assert (deploy(module_lab, server).changed, server_pid(server)) == (0, pid)


def test_a_name_that_was_rolled_back_is_still_ours_to_prune(module_lab, server):
    before = json.loads(server.read(LEDGER))["served"]
    longer = [{"name": TAG, "context": 4096}]
    failed = deploy(module_lab, server, "--skip-tags=server", ollama_models=longer)
    assert "the models are as they were" in refusal(failed)
    assert refusal(failed).count("Run site.yml") == 1
    assert json.loads(server.read(LEDGER))["served"] == before


def test_tags_that_leave_out_what_is_needed_are_named(module_lab, server):
    models = [{"name": TAG, "context": 2048, "serve_as": "other"}]
    run = deploy(module_lab, server, "--skip-tags=models", ollama_models=models)
    assert "other is not on the server. Run site.yml with the tag `models`" in refusal(run)


def test_the_fact_names_the_release_that_runs(module_lab, server):
    run = deploy(module_lab, server, "--tags=models", ollama_version=PREVIOUS_VERSION)
    [task] = [task for task in run.tasks if "Set ollama_deployment" in task.name]
    assert task.result["ansible_facts"]["ollama_deployment"]["version"] == CURRENT_VERSION


def test_a_login_without_root_is_told_that_it_needs_root(module_lab, server):
    run = deploy(module_lab, server, ollama_keep_alive="4h", ansible_become=False)
    assert "needs root. Use `become: true`, remove any `ansible_become: false`" in refusal(run)


def test_a_truncated_checkpoint_stops_the_run_before_any_change(module_lab, server):
    server.write(f"{STATE}/checkpoint/index.json", '{"format": 1, "copies": {"/etc/sys')
    before = files_of(server)
    run = deploy(module_lab, server, ollama_keep_alive="2h")
    after = files_of(server)
    server.run(f"rm -rf {STATE}/checkpoint")
    assert f"{STATE}/checkpoint/index.json" in refusal(run)
    assert after == before


@pytest.mark.parametrize("path", [LEDGER, RECEIPT, RECORD])
def test_a_file_of_a_newer_format_is_named_and_left_alone(module_lab, server, path):
    sound = server.read(path)
    server.write(path, newer := json.dumps(json.loads(sound) | {"format": 2}))
    run = deploy(module_lab, server, ollama_keep_alive="3h")
    found = server.read(path)
    server.write(path, sound)
    assert found == newer
    assert path in refusal(run)


def test_files_of_another_shape_are_named_and_made_again(module_lab, server):
    server.write(LEDGER, '{"format": 1, "blobs": [], "seen": {"a": 1}}')
    server.write(RECEIPT, '{"format": 1, "files": ["bin/ollama"]}')
    server.write(RECORD, '{"format": 1, "store": 7}')
    run = deploy(module_lab, server)
    assert run.rc == 0
    assert all(path in run.output for path in (LEDGER, RECEIPT, RECORD))
    again = deploy(module_lab, server)
    assert (again.changed, "is damaged" in again.output) == (0, False)


def test_overlapping_runs_take_turns_and_the_second_plans_again(module_lab, server):
    registry = module_lab.server.registry
    slow = module_lab.server.fault(
        registry.weights_path(LARGER), bytes_per_second=100_000, client=server.address
    )
    first = module_lab.start_playbook(
        module_lab.inventory(
            server,
            ollama_models=[{"name": LARGER, "context": 2048}],
            ollama_parallel=2,
            ollama_version=PREVIOUS_VERSION,
        )
    )
    wait_for(lambda: slow.hits, seconds=300)
    wanted = SMALL | {"ollama_parallel": 3, "ollama_version": CURRENT_VERSION}
    second = module_lab.start_playbook(module_lab.inventory(server, **wanted))
    wait_for(lambda: "waiting for another run" in second.output, seconds=300)
    slow.bytes_per_second = None

    assert [first.wait().failures, second.wait().failures] == [[], []]
    assert server_environment(server)["OLLAMA_NUM_PARALLEL"] == "3"
    assert server.api("/api/version")["version"] == CURRENT_VERSION
    assert deploy(module_lab, server, **wanted).changed == 0
    assert not any("rollback" in name for name in stored_names(server))


def test_a_dead_runs_lock_is_taken_over_and_its_change_undone(module_lab, server):
    weights = module_lab.server.registry.weights_path("smol:135m-instruct-fp16")
    slow = module_lab.server.fault(weights, bytes_per_second=100_000, client=server.address)
    models = [{"name": "smol:135m-instruct-fp16", "context": 2048}]
    dying = module_lab.start_playbook(
        module_lab.inventory(server, ollama_models=models, ollama_parallel=2)
    )
    wait_for(lambda: slow.hits, seconds=300)
    dying.kill()

    run = deploy(module_lab, server, "--tags=models", ollama_models=[{"name": TAG}])

    module_lab.server.faults.clear()
    assert (run.rc, "An earlier run did not finish" in run.output) == (0, True)
    assert server_environment(server)["OLLAMA_NUM_PARALLEL"] == "3"


def test_a_crashed_install_leaves_no_download_behind(module_lab, server):
    mirror = module_lab.server.mirror
    script = mirror.install_script
    mirror.install_script = "kill -9 $PPID"
    crashed = deploy(module_lab, server, ollama_version=PREVIOUS_VERSION)
    mirror.install_script = script

    assert "killed" in refusal(crashed)
    assert deploy(module_lab, server).rc == 0
    assert sorted(server.run("find /usr/local -name 'ollama*' -prune").stdout.split()) == [
        "/usr/local/bin/ollama",
        "/usr/local/lib/ollama",
    ]


def test_uninstalling_needs_no_receipt_and_no_model_list(module_lab, server):
    server.run(f"rm -f {RECEIPT}")
    inventory = module_lab.inventory(server, ollama_models=None)
    assert module_lab.playbook(inventory, "playbooks/uninstall.yml").rc == 0
    assert server.run("find /usr/local -name 'ollama*'").stdout == ""


def test_uninstalling_after_a_power_cut_keeps_the_users_own_release(module_lab, server):
    """The install is cut short by hand: the user's release is left where a run sets it aside."""
    assert deploy(module_lab, server).rc == 0
    aside = "/usr/local/lib/ollama-previous"
    server.run(
        f"sed -i 1d /etc/systemd/system/ollama.service; rm {RECEIPT} {STATE}/release.json; "
        f"mkdir -p {aside}/bin {aside}/lib; touch {aside}/unfinished {aside}/whole; "
        f"mv /usr/local/bin/ollama {aside}/bin; mv /usr/local/lib/ollama {aside}/lib"
    )

    run = module_lab.playbook(module_lab.inventory(server), "playbooks/uninstall.yml")

    assert (run.rc, server.exists(aside)) == (0, False)
    server.wait_for_ollama()
    assert "Paris" in answer(server)


def test_an_uninstall_that_waited_removes_the_store_that_is_then_in_use(module_lab):
    host = module_lab.start_host()
    assert deploy(module_lab, host).rc == 0
    weights = module_lab.server.registry.weights_path(TAG)
    slow = module_lab.server.fault(weights, bytes_per_second=100_000, client=host.address)
    moving = module_lab.start_playbook(
        module_lab.inventory(host, ollama_models_dir="/srv/moved", **SMALL)
    )
    wait_for(lambda: slow.hits, seconds=300)
    removing = module_lab.start_playbook(
        module_lab.inventory(host, ollama_remove_models=True), "playbooks/uninstall.yml"
    )
    wait_for(lambda: "waiting for another run" in removing.output, seconds=300)
    slow.bytes_per_second = None

    assert [moving.wait().rc, removing.wait().rc] == [0, 0]
    assert (host.exists("/srv/moved/blobs"), host.exists(f"{STORE}/blobs")) == (False, True)
