"""The host's side of sending a file, with the real `dd` in the controller's place."""

import hashlib
import random
import subprocess

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils import upload
from ansible_collections.ollama_deploy.core.plugins.module_utils.jobs import Job
from ansible_collections.ollama_deploy.core.plugins.module_utils.store import Store
from ansible_collections.ollama_deploy.core.plugins.module_utils.system import HostError

MIB = 1 << 20
CONTENT = random.Random(0).randbytes(3 * MIB + 5)
DIGEST = f"sha256:{hashlib.sha256(CONTENT).hexdigest()}"


class AnsweredJob(Job):
    """Its link is cut after `most_bytes` of each piece."""

    def __init__(self, content=CONTENT, most_bytes=4 * MIB):
        super().__init__(check_mode=False)
        self.content, self.most_bytes, self.blocks = content, most_bytes, []

    def ask(self, question):
        block, self.command = question["rest"]["block"], question["rest"]["command"]
        self.blocks.append(block)
        piece = self.content[block * MIB :][: self.most_bytes]
        subprocess.run([*self.command, f"seek={block}"], input=piece, check=True)
        return {"error": "the link was cut"}


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(upload, "LAST_PASS", tmp_path / "last-pass.json")
    (tmp_path / "blobs").mkdir()
    return Store(str(tmp_path))


def receive(store, job):
    file = {"path": "/mine.gguf", "digest": DIGEST, "size_bytes": len(CONTENT)}
    upload.Upload(job, store, file, tries=2).run()
    assert (store.blob(DIGEST).read_bytes() == CONTENT, store.uploads()) == (True, [])
    assert store.is_trusted(DIGEST)
    return job.blocks


def test_each_cut_resumes_at_the_last_whole_block(store):
    assert receive(store, AnsweredJob(most_bytes=MIB + 9)) == [0, 1, 2]


@pytest.mark.parametrize(
    ("left", "blocks"),
    [(CONTENT[: 2 * MIB + 1], [2]), (CONTENT, []), (bytes(MIB), [1, 0]), (CONTENT + b"!", [0])],
    ids=["a part", "all", "a spoiled part", "too much"],
)
def test_what_an_earlier_run_left_is_used_if_it_is_sound(store, left, blocks):
    store.upload(DIGEST).write_bytes(left)
    assert receive(store, AnsweredJob()) == blocks


def test_other_bytes_never_become_a_blob(store):
    with pytest.raises(HostError, match="arrived twice with another digest"):
        receive(store, AnsweredJob(CONTENT[::-1]))
    assert list(store.root.glob("blobs/*")) == []


def test_a_link_that_brings_nothing_is_given_up_and_the_part_is_kept(store):
    with pytest.raises(HostError, match=r"the link was cut\. Gave up after 2 tries"):
        receive(store, AnsweredJob(most_bytes=9))
    assert store.upload(DIGEST).read_bytes() == CONTENT[:9]


def test_a_dead_runs_late_piece_leaves_nothing(store):
    receive(store, job := AnsweredJob())
    late = subprocess.run(job.command, input=b"late", capture_output=True, check=False)
    assert (late.returncode, store.uploads()) == (1, [])


def test_the_start_of_a_file_that_is_no_longer_planned_is_removed(store):
    for digest in (DIGEST, f"sha256:{'0' * 64}"):
        store.upload(digest).touch()
    upload.remove_other_uploads(Job(check_mode=True), store, [DIGEST])
    assert len(store.uploads()) == 2
    upload.remove_other_uploads(Job(check_mode=False), store, [DIGEST])
    assert store.uploads() == [store.upload(DIGEST)]
