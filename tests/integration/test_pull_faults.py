"""Pulls that break and stores that rot, against real Ollama, one stage at a time."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.integration.support import (
    STORE,
    TAG,
    answer,
    deploy,
    plan,
    sync_models,
    wait_for,
    weights_file,
    weights_sent_to,
)

WEIGHTS_BYTES = 105_650_560


class Puller:
    def __init__(self, lab):
        self.lab, self.server, self.host = lab, lab.server, lab.start_host()
        assert deploy(lab, self.host, "--tags=host,server").rc == 0
        self.planned = plan(lab, self.host)
        self.weights = weights_file(lab)

    def __call__(self, **options):
        return sync_models(self.lab, self.host, self.planned, **options)

    def fault(self, **settings):
        path = self.server.registry.weights_path(TAG)
        return self.server.fault(path, client=self.host.address, **settings)

    def sent(self):
        return weights_sent_to(self.lab, self.host)

    def forget_weights(self):
        """The small blobs stay, since each costs a second to pull."""
        self.host.run(f"rm -rf {STORE}/manifests*/* {self.weights}*")

    def is_sound(self):
        found = self.host.run(f"sha256sum {self.weights}").stdout.split()[0]
        return f"sha256:{found}" == self.server.registry.weights_digest(TAG)


@pytest.fixture(scope="module")
def shared_puller(module_lab):
    return Puller(module_lab)


@pytest.fixture
def pull(shared_puller):
    shared_puller.server.faults.clear()
    shared_puller.server.requests.clear()
    shared_puller.forget_weights()
    return shared_puller


@pytest.fixture
def stocked(shared_puller):
    shared_puller.server.faults.clear()
    assert not shared_puller()["failed"]
    shared_puller.server.requests.clear()
    return shared_puller


@pytest.mark.parametrize(
    "fault", [{"stall_after": 0}, {"stall_after": 40_000_000}, {"corrupt": True}], ids=str
)
def test_a_stalled_or_corrupted_download_is_retried(pull, fault):
    spoiled = pull.fault(times=2, **fault)
    result = pull(stall_seconds=2)
    assert (result["failed"], spoiled.hits) == (False, 2)
    assert pull.is_sound()


def test_a_dead_registry_ends_the_pull_and_the_next_one_resumes(pull):
    pull.fault(cut_after=60_000_000, times=2)
    pull.fault(drop=True)
    failed = pull(stall_seconds=2, tries=2)
    assert "Gave up after 2 tries" in failed["msg"]

    # Ollama deletes old partial files as it starts, unless told not to.
    pull.host.run(f"touch -d '2 hours ago' {STORE}/blobs/*-partial*; systemctl restart ollama")
    pull.host.wait_for_ollama()
    pull.server.faults.clear()
    assert not pull()["failed"]
    assert pull.is_sound()
    assert pull.sent() < WEIGHTS_BYTES * 1.1


def test_a_slow_pull_is_no_stall_and_outlasts_a_restart_of_the_server(pull):
    pull.fault(bytes_per_second=20_000_000)
    with ThreadPoolExecutor() as background:
        result = background.submit(pull, stall_seconds=3)
        wait_for(lambda: pull.sent() > 70_000_000)
        pull.host.run("systemctl restart ollama")
    assert not result.result()["failed"]
    assert pull.is_sound()


@pytest.mark.parametrize(
    "parts",
    [
        "touch FILE-partial-0",
        "head -c 60 /dev/zero >FILE-partial-0",
        f"""echo '{{"N":1,"Offset":0,"Size":{WEIGHTS_BYTES},"Completed":0}}' >FILE-partial-1""",
    ],
    ids=["empty", "zeroed", "missing"],
)
def test_a_download_with_a_broken_part_starts_again(pull, parts):
    others = f"{STORE}/blobs/sha256-{'1' * 64}-partial-0"
    script = f"touch FILE-partial {others}; {parts}".replace("FILE", pull.weights)
    pull.host.run(script, user="ollama")
    assert not pull(tries=1)["failed"]
    assert pull.is_sound()
    assert pull.host.run(f"ls {STORE}/blobs/*partial*; rm {others}").stdout.split() == [others]


def test_a_tag_that_the_registry_lacks_is_not_retried(pull):
    missing = pull.server.fault("/manifests/", status=404, client=pull.host.address)
    assert "The registry has no such tag" in pull()["msg"]
    assert missing.hits == 1


def test_a_corrupt_blob_left_by_an_interrupted_pull_is_not_adopted(pull):
    pull.host.run(f"truncate --size={WEIGHTS_BYTES} {pull.weights}", user="ollama")
    assert not pull()["failed"]
    assert pull.is_sound()


@pytest.mark.parametrize(
    "damage",
    [
        "dd if=/dev/zero of=FILE bs=1M seek=50 count=5 conv=notrunc; touch -d yesterday FILE",
        "truncate --size=50M FILE",
        "rm FILE",
        f"truncate --size=40 {STORE}/manifests*/*/*/*/*",
        f"sed -i s/2048/1024/ $(grep -ls '^{{.*num_ctx' $(find {STORE}/blobs -size -2k -type f))",
        f"find {STORE}/blobs -size -2k -type f -exec truncate --size=9 {{}} +",
    ],
    ids=["corrupt", "truncated", "missing", "manifests", "parameters", "small files"],
)
def test_a_damaged_model_is_repaired(stocked, damage):
    stocked.host.run(damage.replace("FILE", stocked.weights))
    result = stocked()
    assert (result["failed"], result["changed"]) == (False, True)
    assert stocked.is_sound()
    assert "Paris" in answer(stocked.host)


def test_only_a_full_check_hashes_files_that_have_not_changed(stocked):
    # Rot leaves a file's times alone. A test cannot, so it brings the ledger up to date instead.
    stocked.host.run(
        f"""dd if=/dev/zero of={stocked.weights} bs=1M seek=50 count=1 conv=notrunc
        python3 - {stocked.weights} {STORE}/.ollama-deploy.json <<'END'
import json, os, sys
blob, ledger = os.stat(sys.argv[1]), json.load(open(sys.argv[2]))
digest = os.path.basename(sys.argv[1]).replace("-", ":")
ledger["blobs"][digest] = [blob.st_size, blob.st_mtime_ns, blob.st_ctime_ns]
json.dump(ledger, open(sys.argv[2], "w"))
END"""
    )
    assert not stocked()["changed"]
    assert stocked(full_check=True)["actions"][0].startswith("repair")
    assert stocked.is_sound()
