"""A host's files under a temporary folder. The release is a stand-in that prints its version."""

from dataclasses import replace

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils import release as releases


@pytest.fixture
def release(tmp_path, monkeypatch):
    prefix = tmp_path / "usr"
    monkeypatch.setattr(releases, "PREFIXES", (prefix,))
    monkeypatch.setattr(releases, "UNIT_FILE", tmp_path / "ollama.service")
    copy = replace(releases.RECEIPT_COPY, path=tmp_path / "state/release.json")
    monkeypatch.setattr(releases, "RECEIPT_COPY", copy)
    monkeypatch.setattr(releases.Release, "current", lambda: releases.Release(prefix))
    return releases.Release(prefix)


@pytest.fixture
def put_release(release):
    def put(version, *, ours=True):
        release.libraries.mkdir(parents=True, exist_ok=True)
        release.binary.parent.mkdir(exist_ok=True)
        (release.libraries / "libggml.so").write_text(version)
        release.binary.write_text(f"#!/bin/sh\necho ollama version is {version}\n")
        release.binary.chmod(0o755)
        if ours:
            release.write_receipt(version)
            release.reconcile_receipts()

    return put
