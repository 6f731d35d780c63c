"""Reading a load's log, and the kernel's."""

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils.hangs import hung_tasks_in

from ollama_deploy.units import MIB
from ollama_deploy.verify.logs import read_load
from tests.unit.verify.server_logs import filtered, llama_server, recorded

HEAD = "INFO: task llama-server:4242 blocked for more than 122 seconds."


def mebibytes(load, *kinds):
    return round(load.size_bytes(*kinds) / MIB, 1)


@pytest.mark.parametrize(
    ("text", "layers", "weights", "compute"),
    [
        (llama_server(), (31, 31), 165.1, 103.4),
        (recorded("llama-runner-cpu"), None, 136.4, 98.2),
        (recorded("go-engine-cpu"), (0, 31), 165.1, 17.5),
    ],
    ids=["llama-server", "llama runner", "Go engine"],
)
def test_each_runners_real_load_is_read(text, layers, weights, compute):
    load = read_load(filtered(text))

    assert (load.slots, load.cache_type, load.offloaded_layers) == (2, "q8_0", layers)
    assert [mebibytes(load, kind) for kind in ("model", "KV", "compute")] == [
        weights,
        47.8,
        compute,
    ]


def test_only_the_last_try_counts():
    retried = filtered(llama_server(name="experts-on-cpu"), llama_server())

    assert read_load(retried) == read_load(filtered(llama_server()))


def test_a_draft_model_adds_its_buffers_and_hides_nothing():
    load = read_load(filtered(llama_server(name="some-layers"), recorded("llama-server-whole")))

    assert load.offloaded_layers == (20, 31)
    assert mebibytes(load, "KV") == 95.6


def test_a_compute_buffer_is_replaced_only_by_its_own_component():
    again = "sched_reserve:    Vulkan0 compute buffer size =   100.00 MiB"
    projector = "reserve_compute_meta:    Vulkan0 compute buffer size =   248.00 MiB"

    assert mebibytes(read_load(filtered(llama_server(), again, projector)), "compute") == 354.3


def report(frame, head=HEAD):
    """In the kernel's format. No trace of the real hang is published, so the frames are made up."""
    return [
        head,
        "      Not tainted 7.0.0-14-generic #14-Ubuntu",
        "Call Trace:",
        " <TASK>",
        " __schedule+0x426/0x1510",
        f" {frame}",
        " </TASK>",
    ]


@pytest.mark.parametrize("prefix", ["", "[  492.113207] "], ids=["journal", "dmesg"])
def test_only_a_hang_inside_the_gpus_driver_counts(prefix):
    lines = [
        *report("nfs_wait_bit+0x11/0x70 [nfs]", HEAD.replace("llama-server", "rsync")),
        "workqueue: svm_range_restore_work [amdgpu] hogged CPU for >10000us 4 times",
        *report("amdgpu_vm_bo_update+0x2a1/0x6c0 [amdgpu]"),
    ]

    assert hung_tasks_in("\n".join(prefix + line for line in lines)) == [HEAD]
