"""Setting a release aside, bringing it back, and knowing whose it is."""

import shutil

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils.release import leftovers


def state(release):
    facts = release.facts()
    return facts["version"], facts["damage"], (release.libraries / "libggml.so").read_text()


@pytest.mark.parametrize("moves_before_the_crash", [0, 1, 2])
def test_a_crash_at_any_point_of_an_install_is_undone(
    release, put_release, monkeypatch, moves_before_the_crash
):
    put_release("1.0.0")
    moves = iter([shutil.move] * moves_before_the_crash)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "move", lambda *paths: next(moves)(*paths))
        try:
            release.set_aside()
            put_release("2.0.0", ours=False)
        except StopIteration:
            pass
    assert release.facts()["damage"] == "an earlier install was cut short"
    assert release.facts()["version"] == "1.0.0"

    release.restore()

    assert state(release) == ("1.0.0", None, "1.0.0")
    assert not release.previous.prefix.exists()


def test_the_unit_that_the_script_overwrote_comes_back_too(release, put_release, tmp_path):
    unit = tmp_path / "ollama.service"
    unit.write_text("mine")
    put_release("1.0.0")
    release.set_aside()
    release.keep_unit()
    unit.write_text("the script's")
    release.restore()
    assert unit.read_text() == "mine"


def test_a_changed_library_is_damage(release, put_release):
    put_release("1.0.0")
    (release.libraries / "libggml.so").write_text("cut")
    assert release.facts()["damage"].endswith("libggml.so is missing or was changed")


def test_a_release_is_ours_without_its_receipt_unless_someone_replaced_it(release, put_release):
    put_release("1.0.0")
    release.receipt.path.unlink()
    assert release.is_ours
    release.reconcile_receipts()
    assert release.receipt.read()["version"] == "1.0.0"

    shutil.rmtree(release.libraries)
    put_release("1.10.0", ours=False)
    assert (release.is_ours, release.facts()["damage"]) == (False, None)


def test_what_a_crash_leaves_is_found(release, put_release):
    put_release("1.0.0")
    left = [release.prefix / "ollama-download-x1_", release.prefix / "lib/ollama-discarded"]
    for folder in left:
        folder.mkdir()
    assert leftovers(release) == left
