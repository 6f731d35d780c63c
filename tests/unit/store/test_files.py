"""The ledger, unfinished downloads, and which folders of a store are Ollama's."""

import json
import os
import time

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils.ownership import is_shared
from ansible_collections.ollama_deploy.core.plugins.module_utils.store import (
    Store,
    find_downloads,
    sparing_downloads,
)
from ansible_collections.ollama_deploy.core.plugins.module_utils.store_facts import store_facts
from ansible_collections.ollama_deploy.core.plugins.module_utils.store_files import own_folders

DIGEST = f"sha256:{'a' * 64}"
PART = '{"N":0,"Offset":0,"Size":9,"Completed":0}\n'
TWO_DAYS_AGO = time.time() - 48 * 3600


@pytest.fixture
def store(tmp_path):
    (tmp_path / "blobs").mkdir()
    return Store(tmp_path)


def download(store, **parts):
    for suffix, text in {"": "data", **{f"-{name[1:]}": t for name, t in parts.items()}}.items():
        path = store.root / f"{store.blob(DIGEST)}-partial{suffix}"
        path.write_text(text)
        os.utime(path, (TWO_DAYS_AGO, TWO_DAYS_AGO))
    return find_downloads(store)[DIGEST]


@pytest.mark.parametrize(
    ("parts", "is_broken"),
    [
        ({"p0": PART, "p1": PART}, False),
        ({}, False),
        ({"p0": PART, "p1": ""}, True),
        ({"p0": PART[:20]}, True),
        ({"p0": PART, "p2": PART}, True),
    ],
)
def test_a_download_is_broken_if_any_part_cannot_be_read(store, parts, is_broken):
    assert download(store, **parts).is_broken == is_broken


def test_a_download_is_abandoned_only_once_all_of_it_is_old(store):
    found = download(store, p0=PART)
    assert found.is_abandoned
    found.data.touch()
    assert not found.is_abandoned


def test_a_download_is_too_young_to_prune_only_while_it_is_spared(store):
    found = download(store, p0=PART)
    with sparing_downloads(store):
        assert all(time.time() - file.stat().st_mtime < 600 for file in found.files)
    assert found.is_abandoned


def test_a_ledger_of_the_first_release_is_read(store):
    store.blob(DIGEST).touch()
    first = {"format": 1, "blobs": {DIGEST: store.stamp(DIGEST)}, "listed": ["a/b/c:d"]}
    store.ledger_file.path.write_text(json.dumps(first))
    reopened = Store(store.root)
    assert (reopened.is_trusted(DIGEST), reopened.ledger.listed) == (True, {"a/b/c:d"})


def test_with_no_server_a_tag_is_held_while_its_files_are(store):
    store.ledger.tags = {"a/b/c:d": {"digest": "1", "files": [DIGEST]}}
    assert store_facts(store, None)["tags"] == {}
    store.blob(DIGEST).touch()
    assert store_facts(store, None)["tags"] == {"a/b/c:d": "1"}


def test_a_name_is_forgotten_only_by_a_release_that_could_see_it(store):
    ledger = store.ledger
    ledger.note_names({"old": "1", "recreated": "2"}, "0.24.0")
    ledger.note_names({"old": "1", "recreated": "3", "new": "4"}, "0.40.16")
    ledger.note_names({}, "0.24.0")
    assert ledger.seen.keys() == {"recreated", "new"}
    ledger.note_names({}, "0.100.0")
    assert ledger.seen == {}


@pytest.mark.parametrize(
    ("file", "is_ollamas"),
    [
        ("manifests-v2/host", True),
        ("manifests-v3/host", True),
        (f"metadata/sha256-{'a' * 64}.json", True),
        ("metadata/photos.db", False),
        ("metadata/.git", False),
        ("manifests-backup/host", False),
        (f"blobs.old/sha256-{'a' * 64}", False),
    ],
)
def test_a_folder_of_the_users_is_not_taken_for_ollamas(store, file, is_ollamas):
    path = store.root / file
    path.parent.mkdir()
    path.touch()
    assert (path.parent in own_folders(store), is_shared(store)) == (is_ollamas, not is_ollamas)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_where_root_may_not_write_the_stores_owner_does(store, monkeypatch):
    """The share's refusal of root is simulated."""
    os.chown(store.root / "blobs", 4242, 4243)
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    with store.writing():
        inside = os.geteuid(), os.getegid()
    assert (inside, os.geteuid()) == ((4242, 4243), 0)
