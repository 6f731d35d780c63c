"""What the ledger keeps of the user's own models. The server is simulated."""

import json

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils.jobs import Job
from ansible_collections.ollama_deploy.core.plugins.module_utils.names import Names, full_name
from ansible_collections.ollama_deploy.core.plugins.module_utils.own_sync import (
    FileSync,
    StoredSync,
)
from ansible_collections.ollama_deploy.core.plugins.module_utils.store import Store
from ansible_collections.ollama_deploy.core.plugins.module_utils.store_facts import store_facts
from ansible_collections.ollama_deploy.core.plugins.module_utils.system import HostError

from tests.unit.store.test_provenance import Server, put

TAG, SERVED = full_name("mine:latest"), full_name("mine-fit:latest")
OLD, NEW = (f"sha256:{digit * 64}" for digit in "12")


def create(names, store, blob, name="mine:latest"):
    store.blob(blob).write_text("weights")
    put(names, f"of {blob}", name, modelfile=f"FROM {store.blob(blob)}\n", template="{{ .Prompt }}")


@pytest.fixture
def names():
    return Names(Server())


@pytest.fixture
def store(tmp_path, names):
    (tmp_path / "blobs").mkdir()
    store = Store(tmp_path)
    for name in ("mine:latest", "mine-fit:latest"):
        create(names, store, OLD, name)
    store.ledger.listed.add(SERVED)
    store.ledger.served[SERVED] = names.describe(SERVED) | {"source": "", "blobs": [], "from": TAG}
    store.settle(names)
    return store


def surveyed(store, names=None):
    return store_facts(Store(store.root), names, [TAG])


def sync(kind, store, names, **changes):
    model = {"tag": "mine", "stored_tag": TAG, "serve_as": "mine-fit", "stored_serve_as": SERVED}
    model |= {"blobs": {OLD: 7}, "local": {"files": []}, "embedding": False}
    return kind(model | changes, {}, Job(check_mode=False), None, store, names)


def test_without_a_server_the_ledger_shows_a_model_whose_files_are_there(store, names):
    running, stopped = surveyed(store, names), surveyed(store)
    assert stopped["shown"] == {TAG: running["shown"][TAG] | {"is_remembered": True}}
    assert stopped["tags"][TAG] == running["tags"][TAG]

    store.blob(OLD).unlink()
    assert "shown" not in surveyed(store)


def test_a_model_that_no_name_is_served_from_is_forgotten(store, names):
    names.delete(SERVED)
    store.settle(names)
    assert "shown" not in json.loads(store.ledger_file.path.read_text())


@pytest.mark.parametrize("kind", [StoredSync, FileSync])
def test_other_files_than_the_planned_ones_fail_and_are_remembered(kind, store, names):
    create(names, store, NEW)
    with pytest.raises(HostError, match="other files than the plan was made for"):
        sync(kind, store, names).run()
    store.save_ledger()  # as `sync_models` does after a failure
    assert [file["digest"] for file in surveyed(store)["shown"][TAG]["files"]] == [NEW]


def test_a_served_name_is_not_offered_as_a_model_of_the_users(store, names):
    assert surveyed(store, names)["spellings"] == ["mine:latest"]


@pytest.mark.parametrize("own", [{}, {"template": "{{ .Prompt }}!"}])
def test_a_missing_chat_template_is_noted_unless_the_entry_has_one(own, store, names):
    work = sync(FileSync, store, names, own=own)
    work._note_changes([{"path": "mine.gguf"}])
    assert ("found no chat template" in " ".join(work.job.notes)) == (not own)
