"""The transaction and its checkpoint on real files. systemd and the models are simulated."""

import os
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils import (
    checkpoint,
    config_files,
    jobs,
    relay,
    transaction,
    verdicts,
)
from ansible_collections.ollama_deploy.core.plugins.module_utils.jobs import Job
from ansible_collections.ollama_deploy.core.plugins.module_utils.system import HostError

from tests.unit.deploy.builders import deployment, settings

ALL = ["server", "models", "verify"]


class Controller(Job):
    restart_reason = None

    def __init__(self, problems, check_mode):
        super().__init__(check_mode=check_mode)
        self.problems = problems

    def ask(self, question):
        measured = {"measured_bytes": {}, "speeds": {}, "unchecked": [], "depths": {}}
        measured["has_overflowed"] = False
        return {"problems": self.problems, "restart_reason": self.restart_reason, **measured}


@pytest.fixture
def host(tmp_path, monkeypatch, put_release):
    put_release("1.0.0")
    folder = tmp_path / "state/checkpoint"
    server = SimpleNamespace(pid=7, in_container=False, route="native", enabled=True, unit="u")
    server.run_id, server.needs_reload, server.in_use = "first", False, False
    server.url, server.listeners = lambda: "url", lambda: [{"ours": 1, "address": "a", "port": 1}]
    host = SimpleNamespace(server=server, restarts=0, folder=folder, record=tmp_path / "record")
    host.file, host.new_file = tmp_path / "drop-in", tmp_path / "secrets"
    host.file.write_text("old")

    def restart(route, api):
        host.restarts += 1
        return server

    def run_server(job, *arguments, is_outdated, drain):
        with drain(server) if is_outdated and not job.check_mode else nullcontext():
            server.run_id += " restarted" * is_outdated

    def nothing(*arguments, **options):
        return None

    unneeded = "ensure_account prepare_store ensure_release sync_models names_at"
    unneeded += " set_up_preloader remember_speeds forget_load"
    for module, stand_ins in {
        checkpoint: {
            "FOLDER": folder,
            "INDEX": replace(checkpoint.INDEX, path=folder / "index.json"),
            "current_server": lambda: server,
            "inspect_server": lambda route: server,
            "restored_mark": lambda server: tmp_path / "restored",
            "restart": restart,
            "sync_preloader": nothing,
            "Api": lambda url: SimpleNamespace(version=lambda timeout=0: "1.0.0"),
            **dict.fromkeys(("run", "sync_firewall", "names_at", "changed_since_start"), nothing),
        },
        jobs: {"GENERATION": tmp_path / "generation"},
        transaction: {
            "GENERATION": tmp_path / "generation",
            "run_server": run_server,
            "RECORD": replace(transaction.RECORD, path=host.record),
            **dict.fromkeys((*unneeded.split(), "preload"), nothing),
        },
        relay: {"drained": lambda *arguments: nullcontext()},
        verdicts: {
            "restart": restart,
            "LAST_PASS": tmp_path / "last-pass",
            "gather_evidence": lambda *arguments, **options: {},
            "end_hung_runners": nothing,
        },
        # Whoever runs the tests stands in for root.
        config_files: {"owner_and_mode": lambda path: (0, os.stat(path).st_mode & 0o777)},
    }.items():
        for name, stand_in in stand_ins.items():
            monkeypatch.setattr(module, name, stand_in)

    def run(text, stages=ALL, problems=(), generation=None, check_mode=False, secret=None):
        plan = deployment().for_host(settings()) | {"store": str(tmp_path / "store")}
        plan["files"] = [
            {
                "path": str(path),
                "text": content,
                "secret": is_secret,
                "restarts": True,
                "check": None,
            }
            for path, content, is_secret in (
                (host.file, text, False),
                (host.new_file, secret, True),
            )
        ]
        plan["managed_paths"] = [file["path"] for file in plan["files"]]
        if generation is None:
            generation = transaction.read_text(transaction.GENERATION)
        job = Controller(problems, check_mode)
        return job.outcome(lambda job: transaction.transact(job, plan, stages, generation, False))

    host.run = run
    return host


@pytest.mark.parametrize("stages", [ALL, ["server", "models"], ["server"]], ids="+".join)
def test_it_commits_whatever_stages_ran(host, stages):
    assert host.run("new", stages)["changed"]
    assert (host.file.read_text(), host.folder.exists(), host.record.exists()) == (
        "new",
        False,
        True,
    )
    assert not host.run("new", stages)["changed"]

    host.run("newer", problems=["wrong"])
    assert host.file.read_text() == "new"


def test_a_failure_restores_each_file_and_removes_the_new_ones(host):
    host.file.chmod(0o640)
    failed = host.run("new", problems=["It is wrong."], secret="s")
    assert failed["msg"].startswith("It is wrong.\nThe change was rolled back: Ollama 1.0.0 is")
    assert (host.file.read_text(), host.file.stat().st_mode & 0o777) == ("old", 0o640)
    assert not any(path.exists() for path in (host.new_file, host.folder, host.record))


def test_a_failure_with_nothing_written_restarts_nothing(host):
    assert (host.run("old", problems=["It is wrong."])["msg"], host.restarts) == ("It is wrong.", 0)


def test_a_restart_that_might_cure_is_tried_once(host, monkeypatch):
    monkeypatch.setattr(Controller, "restart_reason", "it hung")
    message = host.run("old", problems=["It is hung."])["msg"]
    assert (message, host.restarts) == (
        "It is hung.\nThis run restarted Ollama, which did not help.",
        1,
    )


def fail_with(message):
    def fail(*arguments, **options):
        raise HostError(message)

    return fail


@pytest.mark.parametrize("is_due_a_restart", [False, True])
def test_a_rollback_spares_a_process_that_never_read_the_change(
    host, monkeypatch, is_due_a_restart
):
    monkeypatch.setattr(checkpoint, "changed_since_start", lambda *_: is_due_a_restart)
    monkeypatch.setattr(transaction, "ensure_release", fail_with("No such release."))
    assert "running as before" in host.run("new")["msg"]
    assert (host.file.read_text(), host.restarts) == ("old", is_due_a_restart)


def test_a_failure_after_the_commit_says_that_the_change_is_kept(host, monkeypatch):
    monkeypatch.setattr(transaction, "preload", fail_with("No preload."))
    assert host.run("new")["msg"] == "No preload.\nThe run's other changes are kept."
    assert host.file.read_text() == "new"


def test_a_bare_host_has_nothing_to_go_back_to(host, release):
    host.server.pid = 0
    release.binary.unlink()
    assert host.run("new", problems=["It is wrong."])["msg"] == "It is wrong."


def test_a_dead_runs_checkpoint_is_the_one_that_is_restored(host):
    checkpoint.Checkpoint([host.file], "native", "url", "/none").before_server_change()
    host.file.write_text("the dead run's")
    host.run("new", problems=["wrong"])
    assert host.file.read_text() == "old"


def test_a_run_that_only_pulls_does_not_commit_a_dead_runs_change(host):
    checkpoint.Checkpoint([host.file], "native", "url", "/none").before_server_change()
    host.file.write_text("the dead run's")
    outcome = host.run("new", ["models"])
    assert (outcome["stale"], outcome["changed"], host.file.read_text()) == (True, True, "old")
    assert "stale" not in host.run("new", ["models"])


def test_a_rollback_that_fails_in_the_same_way_gives_the_cause_once(host, monkeypatch):
    monkeypatch.setattr(checkpoint, "restart", fail_with("12:00:02 No disk."))
    message = host.run("new", problems=["12:00:01 No disk."])["msg"]
    assert (message.count("No disk."), "failed too, in the same way" in message) == (1, True)


def test_a_rollback_that_fails_much_the_same_gives_only_what_is_new(host, monkeypatch):
    monkeypatch.setattr(checkpoint, "restart", fail_with("No start.\nStopped.\nMend it."))
    message = host.run("new", problems=["No start.\nMend it."])["msg"]
    assert message == "No start.\nMend it.\nThe rollback failed too, and also said:\nStopped."


def test_a_rollback_that_fails_says_so_and_can_be_tried_again(host, monkeypatch):
    monkeypatch.setattr(checkpoint, "restart", fail_with("Ollama did not start."))
    message = host.run("new", problems=["It is wrong."])["msg"]
    assert message == "It is wrong.\nThe rollback failed too. Ollama did not start."
    assert checkpoint.INDEX.read()["copies"]


def test_a_plan_made_before_another_run_is_not_applied(host):
    host.run("theirs")
    assert host.run("ours", generation="")["stale"]
    assert host.file.read_text() == "theirs"


def test_check_mode_writes_nothing_and_shows_no_secret(host):
    before = set(host.file.parent.rglob("*"))
    outcome = host.run("new", secret="s3cret", check_mode=True)
    assert (outcome["changed"], outcome["diff"][0]["after"]) == (True, "new")
    assert "s3cret" not in str(outcome)
    assert (set(host.file.parent.rglob("*")), host.file.read_text()) == (before, "old")


def test_a_missing_checker_is_named_with_the_tag_that_installs_it(tmp_path, monkeypatch):
    monkeypatch.setattr(config_files, "RUN_DIR", tmp_path / "run")
    file = {"path": tmp_path / "rules", "text": "x", "secret": False, "restarts": False}
    file["check"] = {"command": ["no-such-checker"], "remedy": "Blame the kernel."}
    with pytest.raises(HostError, match=r"no-such-checker is not installed.* tag `host`"):
        config_files.write_files(Job(check_mode=False), [file], lambda: None)
    assert not file["path"].exists()
