"""Test hosts must be as bare, as separate and as real as other tests assume."""

import json

import httpx
import pytest
import yaml

from tests.lab import standing
from tests.lab.commands import LabError

WRITE_A_FILE = """\
- hosts: ollama
  gather_facts: false
  tasks:
    - name: Write the list of models
      ansible.builtin.copy: {content: "{{ ollama_models | join }}", dest: /tmp/models}
"""
BOOT_TIME = "cut -d' ' -f22 /proc/1/stat"


def test_a_host_is_bare_and_keeps_ollama_from_calling_home(lab):
    host = lab.start_host(zstd=False)
    assert host.run("command -v zstd || id ollama", check=False).returncode != 0
    assert host.run("find /etc /usr/local -iname '*ollama*'").stdout == ""
    assert host.run("systemd-run --quiet --pipe printenv OLLAMA_NO_CLOUD").stdout == "1\n"


def test_a_playbook_reaches_every_host_and_its_recap_is_kept(lab, tmp_path):
    first, second = lab.start_host(), lab.start_host()
    first.write("/tmp/models", "minilm")
    playbook = tmp_path / "playbook.yml"
    playbook.write_text(WRITE_A_FILE)

    run = lab.playbook(lab.inventory(first, second, ollama_models=["minilm"]), playbook)

    assert (run.rc, run.changed, run.changed_tasks) == (0, 1, ["Write the list of models"])
    assert run.recap[second.name]["changed"] == 1
    assert second.read("/tmp/models") == "minilm"
    key = "/etc/ssh/ssh_host_ed25519_key.pub"
    assert first.read(key).split()[1] != second.read(key).split()[1]


def test_a_changed_host_key_is_refused(lab, host, tmp_path):
    host.run("rm /etc/ssh/ssh_host_*; systemctl restart ssh")
    playbook = tmp_path / "playbook.yml"
    playbook.write_text(WRITE_A_FILE)

    (failure,) = lab.playbook(lab.inventory(host), playbook).failures

    assert "Host key verification failed" in failure


def test_one_module_runs_in_check_mode_and_for_real(lab, host):
    directory = {"path": "/opt/made", "state": "directory"}
    assert lab.module(host, "ansible.builtin.file", directory, check=True)["changed"]
    assert not host.exists("/opt/made")
    assert lab.module(host, "ansible.builtin.file", directory)["owner"] == "root"
    assert lab.module(host, "ansible.builtin.file", {"path": "/absent"})["failed"]


def test_simulated_ram_can_change(lab):
    host = lab.start_host(ram="2GiB")
    assert host.read("/proc/meminfo").split()[1] == str(2 * 1024**2)
    host.set_ram("1GiB")
    assert host.read("/proc/meminfo").split()[1] == str(1024**2)


def test_a_rebooted_host_keeps_its_address_and_key(lab):
    host = lab.start_host(restart="always")
    before = host.run(BOOT_TIME).stdout
    options = {"boot_time_command": BOOT_TIME, "reboot_timeout": 60}
    assert lab.module(host, "ansible.builtin.reboot", options)["rebooted"]
    assert host.run(BOOT_TIME).stdout != before


def test_down_removes_its_own_lab_and_no_other(host, tmp_path):
    (tmp_path / "notes.txt").touch()
    try:
        (standing_host,) = standing.up(tmp_path)
        variables = yaml.safe_load((tmp_path / "inventory/group_vars/ollama.yml").read_text())
        url = variables["ollama_install_script_url"]
        assert standing_host.run(f"curl -fsS {url}").stdout == httpx.get(url).text
        logged = json.loads((tmp_path / "requests.jsonl").read_text().splitlines()[0])
        assert (logged["client"], logged["path"]) == (standing_host.address, "/install.sh")
    finally:
        standing.down(tmp_path)

    assert standing_host.run("true", check=False).returncode != 0
    with pytest.raises(httpx.TransportError):
        httpx.get(url)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
    assert host.exists("/etc")


def test_up_leaves_someone_elses_inventory_alone(tmp_path):
    (tmp_path / "inventory").mkdir()
    with pytest.raises(LabError, match="choose another directory"):
        standing.up(tmp_path)
    assert (tmp_path / "inventory").is_dir()


def test_a_fault_for_one_host_spares_the_controller(lab, host):
    url = lab.server.install_script_url
    lab.server.fault("/install.sh", status=503, client=host.address)
    assert httpx.get(url).status_code == 200
    assert host.run(f"curl -s -w '%{{http_code}}' {url}").stdout == "503"


def test_real_ollama_pulls_and_runs_both_models(lab, ollama_host):
    smol, minilm = lab.server.model_name("smol:135m"), lab.server.model_name("minilm")
    weights = lab.server.registry.weights_path("smol:135m")
    cut = lab.server.fault(weights, cut_after=50_000_000, times=1)
    for model in (smol, minilm):
        ollama_host.api("/api/pull", {"model": model, "insecure": True})
    assert cut.hits == 1

    question = {"prompt": "What is the capital of France?", "options": {"temperature": 0}}
    assert "Paris" in ollama_host.api("/api/generate", {"model": smol, **question})["response"]
    (vector,) = ollama_host.api("/api/embed", {"model": minilm, "input": "Paris"})["embeddings"]
    assert len(vector) == 384
    assert ollama_host.api("/api/status")["cloud"]["disabled"]
