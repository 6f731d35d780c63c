"""Whose model a name holds. The server is simulated: each name has a digest and a system prompt."""

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils.api import Api
from ansible_collections.ollama_deploy.core.plugins.module_utils.jobs import Job
from ansible_collections.ollama_deploy.core.plugins.module_utils.names import Names, full_name
from ansible_collections.ollama_deploy.core.plugins.module_utils.provenance import (
    FOUND,
    MADE,
    UNKNOWN,
    keep_aside,
    keep_edits,
    new_record,
    origin_of,
)
from ansible_collections.ollama_deploy.core.plugins.module_utils.prune import _delete_unplanned
from ansible_collections.ollama_deploy.core.plugins.module_utils.store import Store

NAME = full_name("coder:latest")


class Server(Api):
    def __init__(self):
        self.models = {}

    def call(self, path, body=None, timeout=30):
        if path == "/api/show":
            return self.models[body["model"]][1]
        rows = [{"name": name, "digest": digest} for name, (digest, _) in self.models.items()]
        return {"version": "0.24.0", "models": rows}

    def stream(self, path, body, method="POST"):
        if path == "/api/copy":
            self.models[body["destination"]] = self.models[body["source"]]
        else:
            del self.models[body["model"]]
        return []


@pytest.fixture
def names():
    return Names(Server())


@pytest.fixture
def store(tmp_path):
    (tmp_path / "blobs").mkdir()
    return Store(tmp_path)


def put(names, digest, name="coder:latest", **shown):
    names.api.models[name] = digest, shown
    names.refresh()


def note(names, store, origin=MADE):
    store.ledger.listed.add(NAME)
    store.ledger.tags[NAME] = new_record(names, store.ledger, NAME, origin) | {"files": []}


def prune(names, store, *, check_mode=False):
    job = Job(check_mode=check_mode)
    _delete_unplanned(job, store, names, set())
    return job


@pytest.mark.parametrize("check_mode", [False, True])
def test_what_a_run_made_is_pruned(names, store, check_mode):
    put(names, "1")
    note(names, store)
    assert prune(names, store, check_mode=check_mode).actions == ["delete coder:latest"]
    assert (NAME in names) == check_mode


@pytest.mark.parametrize(
    "edit",
    [{"system": "Mine."}, {"template": "?"}, {"parameters": "num_ctx 9"}, {"license": "Mine"}],
    ids=str,
)
def test_a_name_that_someone_reused_stays(names, store, edit):
    put(names, "1")
    note(names, store)
    put(names, "2", **edit)
    job = prune(names, store)
    assert (job.actions, NAME in names, NAME in store.ledger.listed) == ([], True, False)
    assert "coder:latest is no longer planned, but stays" in job.notes[0]


@pytest.mark.parametrize("origin", [None, FOUND, UNKNOWN])
def test_being_listed_proves_nothing(names, store, origin):
    """The first release listed names, and kept no digests."""
    put(names, "1")
    store.ledger.listed.add(NAME)
    if origin:
        note(names, store, origin)
    assert (prune(names, store).actions, NAME in names) == ([], True)


def test_a_record_without_an_origin_counts_only_by_its_digest(names, store):
    put(names, "1")
    note(names, store)
    del store.ledger.tags[NAME]["origin"]
    assert origin_of(names, store.ledger, NAME) == MADE
    store.ledger.tags[NAME]["digest"] = "the registry's"
    assert origin_of(names, store.ledger, NAME) == UNKNOWN


def test_an_earlier_version_of_ours_is_nobodys_work(names, store):
    for digest in "12":
        put(names, digest, system=digest)
        note(names, store)
    put(names, "1", system="1")
    assert origin_of(names, store.ledger, NAME) == FOUND


def test_each_edit_is_kept_once_and_replaces_no_other(names, store):
    for digest in "112":
        put(names, digest)
        keep_aside(Job(check_mode=False), names, store.ledger, NAME)
    held = {name: digest for name, (digest, _) in names.api.models.items()}
    assert held == {"coder:latest": "2", "coder:latest-kept": "1", "coder:latest-kept-2": "2"}


def test_a_rollback_keeps_an_edit_made_since_the_run_and_not_the_runs_own(names, store):
    put(names, "0", name="saved:latest")
    saved = {NAME: {"copy": full_name("saved:latest")}}
    put(names, "1")
    note(names, store)
    assert keep_edits(names, store.ledger, saved) == []
    put(names, "2", system="Mine.")
    assert "is kept as coder:latest-kept" in keep_edits(names, store.ledger, saved)[0]
    assert names.digests(f"{NAME}-kept") == ["2"]
