"""What uninstalling removes, and what it leaves, on real files."""

import json

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils import belongings
from ansible_collections.ollama_deploy.core.plugins.module_utils.jobs import Job
from ansible_collections.ollama_deploy.core.plugins.module_utils.store import Store
from ansible_collections.ollama_deploy.core.plugins.module_utils.store_files import (
    outward_links,
    strangers_in_blobs,
)

BLOB = f"sha256-{'a' * 64}"
MANIFEST = json.dumps({"layers": [{"mediaType": "application/vnd.ollama.image.model"}]})
OLLAMAS = {
    f"blobs/{BLOB}": "",
    f"blobs/{BLOB}-partial-3": "",
    "blobs/sha256-1234567": "",
    "manifests/host/library/model/latest": MANIFEST,
    "manifests/host/library/model/cut": '{"schemaVersion":2,"med',
    ".ollama-deploy.json": "",
}


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def files_in(root):
    return {str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir()}


def remove_models(root):
    job = Job(check_mode=False)
    found = belongings.model_files(job, Store(root))
    found.announce(job)
    found.remove()
    return job


def test_a_store_of_only_models_is_emptied(tmp_path):
    write(tmp_path, OLLAMAS)
    (tmp_path / "manifests-v2/a/b/c").mkdir(parents=True)
    (tmp_path / "manifests-v2/a/b/c/d").symlink_to(f"../../../../blobs/{BLOB}")
    assert (remove_models(tmp_path).notes, list(tmp_path.iterdir())) == ([], [])


@pytest.mark.parametrize(
    "theirs",
    [
        "manifests/app.yaml",
        "manifests/k8s/prod/web/app.json",
        "manifests/host/library/model/notes.txt",
        "blobs/photo.jpg",
        f"blobs/{BLOB}.bak",
        f"blobs/backup/{BLOB}",
    ],
)
def test_a_file_of_the_users_stays_and_is_spoken_of(tmp_path, theirs):
    write(tmp_path, OLLAMAS | {theirs: '{"kind": "Deployment"}'})
    [note] = remove_models(tmp_path).notes
    assert (files_in(tmp_path), theirs.split("/")[1] in note) == ({theirs}, True)
    assert remove_models(tmp_path).actions == []


def test_links_lose_nothing_of_the_users_at_their_far_end(tmp_path):
    write(tmp_path, {"disk/photo.jpg": "", "disk/sha256-99": "", "home/model.gguf": ""})
    (tmp_path / "store").mkdir()
    (tmp_path / "store/blobs").symlink_to(tmp_path / "disk")
    (tmp_path / "home/alias").symlink_to("model.gguf")
    (tmp_path / "disk" / BLOB).symlink_to(tmp_path / "home/alias")
    store = Store(tmp_path / "store")
    assert strangers_in_blobs(store) == [store.root / "blobs/photo.jpg"]
    assert outward_links(store) == {
        "blobs": [f"{tmp_path}/disk"],
        f"blobs/{BLOB}": [f"{tmp_path}/home/alias", f"{tmp_path}/home/model.gguf"],
    }
    remove_models(store.root)
    assert files_in(tmp_path) == {"disk/photo.jpg", "home/alias", "home/model.gguf"}


def test_blobs_that_are_another_stores_stay(tmp_path):
    write(tmp_path / "other", OLLAMAS)
    (tmp_path / "store").mkdir()
    (tmp_path / "store/blobs").symlink_to(tmp_path / "other/blobs")
    assert "a link into another store" in remove_models(tmp_path / "store").notes[0]
    assert files_in(tmp_path / "other") == OLLAMAS.keys()


@pytest.mark.parametrize(
    "theirs",
    [None, f"state/models/blobs/{BLOB}", "state/notes.json", "etc/my.env", "usr/lib/ollama/my.so"],
)
def test_our_own_folders_go_only_if_they_hold_nothing_else(
    tmp_path, monkeypatch, release, put_release, theirs
):
    places = {"STATE_DIR": "state", "CONFIG_DIR": "etc", "UNIT_FILE": "unit"}
    for name, path in (places | {"TOOLKIT_KEY": "key", "TOOLKIT_SOURCE": "list"}).items():
        monkeypatch.setattr(belongings, name, tmp_path / path)
    put_release("1.0.0")
    ours = ["state/deployment.json", "state/checkpoint/0", "etc/secrets.env", "unit"]
    write(tmp_path, dict.fromkeys(filter(None, [*ours, theirs]), ""))
    job, store = Job(check_mode=False), Store(tmp_path / "state/models")

    managed = [tmp_path / "etc/secrets.env"]
    found = belongings.server_files(job, release, store, managed, unit_is_ours=True)
    found.announce(job)
    found.remove()

    assert (files_in(tmp_path), len(job.notes)) == ({theirs} - {None}, bool(theirs))
    folders = [tmp_path / "state", tmp_path / "etc", release.libraries]
    assert sum(folder.exists() for folder in folders) == bool(theirs)
