"""Caps, memory that is set aside, and paths that are blocked."""

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils.machine import set_aside
from ansible_collections.ollama_deploy.core.plugins.module_utils.obstacles import obstacle

from ollama_deploy.deploy.limits import within_limits
from ollama_deploy.errors import DeployError
from ollama_deploy.platforms import Platform
from ollama_deploy.sizing.hardware import Gpu
from ollama_deploy.sizing.machines import nvidia_hardware
from ollama_deploy.units import GIB
from tests.unit.deploy.builders import STORE, deployment, hand_set, settings, survey


def capped(size_bytes, **changes):
    cap = {"setting": "MemoryMax", "unit": "ai.slice", "size_bytes": size_bytes}
    return survey(memory_caps={"native": [cap]}, **changes)


def test_the_plan_and_its_prompt_cache_fit_inside_a_cap_which_is_named():
    made = deployment(capped(10 * GIB))
    assert (
        made.plan.models[0].required_bytes + made.plan.host_caches.prompt_cache_mib * 2**20
        <= 9 * GIB
    )
    assert "MemoryMax=10.0 GiB on ai.slice" in made.notes[0]


def test_a_refusal_names_the_cap():
    with pytest.raises(DeployError, match=r"MemoryMax=2\.0 GiB on ai\.slice"):
        deployment(capped(2 * GIB))


def test_a_cap_that_does_not_bind_changes_nothing():
    assert deployment(capped(63 * GIB)) == deployment()
    assert deployment(capped(2 * GIB), install_method="docker") == deployment(
        install_method="docker"
    )


def test_a_deployed_plan_follows_a_cap_that_is_set_or_lifted():
    free, small = deployment(), deployment(capped(10 * GIB))
    assert deployment(capped(10 * GIB, record=free.record.model_dump())).plan == small.plan
    assert deployment(survey(record=small.record.model_dump())).plan == free.plan


def test_huge_pages_and_the_least_zfs_cache_are_not_planned():
    meminfo = "HugePages_Total:   10240\nHugepagesize:  2048 kB\nHugetlb:  20971520 kB\n"
    pools = set_aside(meminfo, f"c_min   4    {8 * GIB}\nsize   4    {GIB}\nhdr_size 4 9\n")
    made = deployment(
        survey(memory={"total_bytes": 64 * GIB, "available_bytes": 42 * GIB, "set_aside": pools})
    )
    assert made.platform.hardware.usable_bytes == (64 - 20 - 8 - 4) * GIB
    assert "20.0 GiB of RAM is set aside for huge pages" in made.notes[0]


@pytest.mark.parametrize(
    ("by_hand", "extras", "left_gib"),
    [
        ({"OLLAMA_GPU_OVERHEAD": str(4 * GIB)}, {}, 20),
        ({"OLLAMA_GPU_OVERHEAD": str(4 * GIB)}, {"OLLAMA_GPU_OVERHEAD": "2GiB"}, 22),
        ({"OLLAMA_GPU_OVERHEAD": "4G"}, {}, 24),  # which Ollama ignores
        ({"LLAMA_ARG_FIT_TARGET": "512,4096"}, {}, 21),
    ],
)
def test_a_margin_on_the_gpu_is_not_planned(by_hand, extras, left_gib):
    hardware = nvidia_hardware([Gpu(name="A10", total_bytes=24 * GIB)], 64 * GIB)
    host, platform = survey(assignments=hand_set(**by_hand)), Platform(kind="n", hardware=hardware)
    limited = within_limits(platform, host, settings(environment=extras))
    assert limited.hardware.usable_bytes == left_gib * GIB
    assert (next(iter(by_hand)) in "".join(limited.notes)) == (left_gib < 24)


def test_the_wrong_kind_of_thing_is_found_at_a_path_or_above_it(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "link").symlink_to("/gone")
    assert obstacle(tmp_path / "new/deep/file", "a file") is None
    assert obstacle(tmp_path / "file/a/b", "a file")["path"] == str(tmp_path / "file")
    assert obstacle(tmp_path, "a file")["found"] == "a folder"
    assert obstacle(tmp_path / "link/a", "a file")["found"] == "a broken link to /gone"


def test_only_an_obstacle_to_this_deployment_stops_it():
    def blocking(part):
        return survey(obstacles=[{"blocks": part, "path": "/a", "found": "x", "needed": "y"}])

    assert deployment(blocking("/other/store")).plan.fits
    assert deployment(blocking("release"), install_method="docker").plan.fits
    for part in ("server", "release", STORE):
        with pytest.raises(DeployError, match="/a is x, where y is needed"):
            deployment(blocking(part))
