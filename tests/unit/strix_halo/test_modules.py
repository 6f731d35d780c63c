"""The code that runs on the host, on files in a temporary folder."""

from dataclasses import replace

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils import amd, boot, system
from ansible_collections.ollama_deploy.core.plugins.module_utils.jobs import Job

from ollama_deploy.platforms.amdgpu.facts import Amd

GPU = {"address": "0000:c5:00.0", "vendor": "1002", "device": "1586"}
DEVICE = "sys/bus/pci/devices/0000:c5:00.0"
LIMIT = ["ttm.pages_limit=29360128"]


@pytest.fixture
def put(tmp_path, monkeypatch):
    """Moves the paths that the modules use under tmp_path, and returns a writer of files there."""
    for module in (amd, boot):
        for name, value in list(vars(module).items()):
            if isinstance(value, type(tmp_path)):
                monkeypatch.setattr(module, name, tmp_path / value.relative_to("/"))
    request = replace(boot.REQUEST, path=tmp_path / boot.REQUEST.path.relative_to("/"))
    monkeypatch.setattr(boot, "REQUEST", request)
    for module in (boot, system):
        monkeypatch.setattr(module, "SYSTEM_PATH", str(tmp_path / "sbin"))

    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
        return path

    write("run/.keep", "")
    write("var/lib/.keep", "")
    write("sbin/update-grub", f"#!/bin/sh\necho run >> {tmp_path}/updates\n")
    return write


def ensure(options=(), *, check=False, **params):
    job = Job(check_mode=check)
    boot.request_boot(job, list(options), device=GPU["address"], **params)
    return {"changed": bool(job.actions), "diff": job.diffs}


def surveyed():
    return Amd.model_validate(amd.amd_facts([GPU], {"exists": False}))


def test_only_a_strix_halo_is_read(put):
    assert amd.amd_facts([GPU | {"device": "150e"}], {"exists": False}) is None


def test_the_drivers_files_are_read(put):
    put(f"{DEVICE}/mem_info_vram_total", "536870912\n")
    put(f"{DEVICE}/mem_info_gtt_total", "137438953472\n")
    put(f"{DEVICE}/fw_version/mes_fw_version", "0x00000083\n")
    put("sys/module/ttm/parameters/pages_limit", "16081053\n")
    put("sys/class/kfd/kfd/topology/nodes/1/properties", "a 1\ngfx_target_version 110501\n")
    put("sys/kernel/debug/ttm/page_pool", "wc\t:        1\n\ntotal\t:     4096 of 16081053\n")

    found = surveyed()

    assert (found.vram_total_bytes, found.limit_bytes) == (536870912, 65867993088)
    assert (found.mes_version, found.node.target, found.pooled_pages) == (0x83, "gfx1151", 4096)


def test_absent_files_are_no_error(put):
    assert (surveyed().has_driver, surveyed().boot.hand_set) == (False, ())


def test_hand_set_options_are_found_but_not_comments_or_ours(put):
    put("etc/modprobe.d/ttm.conf", "options ttm dma32=1 \\\n pages-limit=7\n# options ttm x=1\n")
    put("etc/default/grub", '#A="ttm.pages_limit=1"\nGRUB_CMDLINE_LINUX="amdgpu.gttsize=8 quiet"\n')
    put("etc/default/grub.d/50-mine.cfg", "GRUB_CMDLINE_LINUX='amdttm.pages_limit=9'\n")
    ensure(LIMIT)

    assert [(option.name, option.value) for option in surveyed().boot.hand_set] == [
        ("ttm.pages_limit", "7"),
        ("amdgpu.gttsize", "8"),
        ("amdttm.pages_limit", "9"),
    ]


def test_a_request_is_previewed_made_once_and_withdrawn(put, tmp_path):
    assert LIMIT[0] in ensure(LIMIT, check=True)["diff"][0]["after"]
    assert not surveyed().boot.has_our_files

    assert [ensure(LIMIT)["changed"] for _ in range(2)] == [True, False]
    assert (surveyed().boot.request.options, surveyed().boot.awaiting_reboot) == ((*LIMIT,), True)

    assert [ensure()["changed"] for _ in range(2)] == [True, False]
    assert not surveyed().boot.has_our_files
    assert (tmp_path / "updates").read_text() == "run\nrun\n"


@pytest.mark.parametrize("lost", ["GRUB_DROP_IN", "REQUEST"])
def test_a_request_that_is_half_there_is_made_again(put, tmp_path, lost):
    ensure(LIMIT)
    {"GRUB_DROP_IN": boot.GRUB_DROP_IN, "REQUEST": boot.REQUEST.path}[lost].unlink()

    assert surveyed().boot.request is None
    assert ensure(LIMIT)["changed"]
    assert (tmp_path / "updates").read_text() == "run\nrun\n"


def test_a_failed_update_grub_leaves_the_old_options(put):
    ensure(LIMIT)
    put("sbin/update-grub", "#!/bin/sh\necho no space left; exit 1\n")

    with pytest.raises(system.HostError, match="no space left"):
        ensure(["ttm.pages_limit=1"])

    assert surveyed().boot.request.options == (*LIMIT,)


def test_the_carve_out_is_written_to_the_firmware(put):
    with pytest.raises(system.HostError, match="in the BIOS"):
        ensure(carve_out=0)
    setting = put(f"{DEVICE}/uma/carveout", "9\n")

    ensure(carve_out=0)

    assert (setting.read_text(), surveyed().boot.request.carve_out) == ("0\n", 0)


def test_a_job_timeout_is_found_whole_however_it_is_spelled(put):
    put("etc/modprobe.d/amdgpu.conf", 'options amdgpu lockup-timeout="1,-1,0,4"\n')
    put("etc/default/grub", 'GRUB_CMDLINE_LINUX="amdgpu.lockup_timeout=20000"\n')

    found = [(option.name, option.value) for option in surveyed().boot.hand_set]

    assert found == [("amdgpu.lockup_timeout", value) for value in ("1,-1,0,4", "20000")]


def test_each_other_amd_gpu_is_read_with_its_own_node_and_our_memory_on_it(put, tmp_path):
    card = {"address": "0000:03:00.0", "vendor": "1002", "device": "744c"}
    revision = put("sys/bus/pci/devices/0000:03:00.0/revision", "0xc8\n")
    revision.with_name("driver").symlink_to(tmp_path / "sys/bus/pci/drivers/amdgpu")
    for number, (target, location) in {0: (0, 0), 2: (110501, 0xC500), 10: (110000, 0x300)}.items():
        text = f"gfx_target_version {target}\nlocation_id {location}\n"
        put(f"sys/class/kfd/kfd/topology/nodes/{number}/properties", text)
    for pid, name in {7: "llama-server", 8: "gnome-shell"}.items():
        put(f"proc/{pid}/comm", f"{name}\n")
        for number, (bus, client) in enumerate([("03", 1), ("03", 1), ("03", 2), ("c5", 3)]):
            keys = f"drm-client-id:\t{client}\ndrm-pdev:\t0000:{bus}:00.0\n"
            put(f"proc/{pid}/fdinfo/{number}", f"pos:\t0\n{keys}drm-memory-vram:\t4 KiB\n")

    others = [card, GPU, card | {"vendor": "10de"}]
    [found] = map(Amd.model_validate, amd.radeon_facts(others, {"exists": False}))

    assert (found.revision, found.driver, found.vram_by_pid) == ("c8", "amdgpu", {7: 8192})
    assert (found.node.target, found.nodes.index(found.node)) == ("gfx1100", 1)
