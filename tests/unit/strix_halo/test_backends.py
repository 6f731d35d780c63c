"""What Vulkan and ROCm need of a host, a release and a model."""

import pytest

from ollama_deploy.deploy.deployment import decide
from ollama_deploy.platforms.strix_halo.faults import known_issues
from tests.unit.deploy.builders import deployment, description, settings
from tests.unit.strix_halo.machines import (
    LLVMPIPE,
    MESA,
    Tasks,
    notes,
    radv,
    refusal,
    strix,
    system,
    tasks,
    tuned,
)


def release(version, *libraries):
    return {"binary": "/usr/local/bin/ollama", "version": version, "libraries": libraries}


def backend_variables(host, **variables):
    names = ("OLLAMA_LLM_LIBRARY", "OLLAMA_VULKAN", "OLLAMA_IGPU_ENABLE")
    environment = deployment(host, **variables).environment.public
    return tuple(environment.get(name) for name in names)


@pytest.mark.parametrize("version", ["0.24.0", "0.30.0", "0.40.16"])
def test_vulkan_is_the_default_and_always_admits_the_integrated_gpu(version):
    """ollama/ollama issue 16690: an upgrade to 0.30 dropped it."""
    assert backend_variables(strix(), version=version) == ("vulkan", "1", "1")


def test_a_bare_host_gets_mesa_and_groups_and_is_then_checked():
    host = strix(amd={"vulkan": None})

    assert deployment(host).service.missing_groups == ("render", "video")
    assert tasks(host).packages == tuple(MESA)


def test_the_unit_waits_for_the_backends_device_nodes():
    """ollama/ollama issue 7669: at boot the server started before the driver."""
    assert deployment(tuned()).platform.device_nodes == ("/dev/dri/renderD*",)
    assert "/dev/kfd" in deployment(tuned(), backend="rocm").platform.device_nodes


def test_radv_is_recognised_whatever_its_name():
    assert tasks(tuned(amd={"vulkan": radv("AMD Radeon Graphics (RADV GFX1151)")})) == Tasks()


@pytest.mark.parametrize(
    ("summary", "packages", "expected"),
    [
        (LLVMPIPE, {}, "lists only llvmpipe"),
        ("ERROR: vkCreateInstance failed", {}, "vkCreateInstance failed"),
        (radv(driver="DRIVER_ID_AMD_OPEN_SOURCE"), {"amdvlk": "1"}, "Remove the amdvlk"),
    ],
)
def test_vulkan_without_radv_is_refused(summary, packages, expected):
    assert expected in refusal(tuned(amd={"vulkan": summary}, packages=MESA | packages))


def test_a_container_needs_no_mesa_or_groups_but_the_device():
    host = tuned(packages={}, amd={"vulkan": None})

    assert tasks(host, install_method="docker") == Tasks()
    assert deployment(host, install_method="docker").platform.groups == ()
    assert "amdgpu" in refusal(tuned(amd={"has_render_node": False}), install_method="docker")


@pytest.mark.parametrize(
    ("installed", "variables", "library"),
    [
        (release("0.24.0", "rocm", "vulkan"), {}, "rocm"),
        (release("0.40.16", "rocm_v7_2", "vulkan"), {}, "rocm_v7_2"),
        (release("0.40.16", "rocm", "rocm_v7_10", "rocm_v7_2"), {}, "rocm_v7_10"),
        (release("0.24.0", "rocm", "rocm_v7_2"), {}, "rocm"),
        (release("0.24.0", "rocm"), {"version": "0.40.16"}, None),
        (release("0.24.0", "rocm"), {"install_method": "docker"}, None),
        (release("0.40.16", "vulkan"), {}, None),
    ],
)
def test_rocm_names_only_a_directory_that_the_planned_release_has(installed, variables, library):
    found = backend_variables(tuned(release=installed), backend="rocm", **variables)

    assert found == (library, "0", None)


def test_rocm_on_0_30_0_has_to_admit_the_gpu():
    assert backend_variables(tuned(), backend="rocm", version="0.30.0")[2] == "1"


def test_a_missing_rocm_archive_is_installed():
    installation = deployment(tuned(release=release("0.24.0")), backend="rocm").installation

    assert (installation.rocm, installation.reason) == (
        True,
        "the installed one has no ROCm libraries",
    )


def test_rocm_needs_its_device_and_its_node():
    assert "/dev/kfd does not" in refusal(tuned(amd={"has_kfd": False}), backend="rocm")
    assert "lists no node" in refusal(tuned(amd={"nodes": []}), backend="rocm")


@pytest.mark.parametrize(
    "running",
    [
        system("6.18.4-061804-generic", "24.04"),
        system("6.17.0-19-generic", "24.04"),
        system("6.14.0-1018-oem", "24.04"),
        system("7.0.0-14-generic"),
        system("6.18.5+deb13-amd64", "13", "debian"),
    ],
    ids=lambda running: running["kernel"],
)
def test_these_kernels_pass(running):
    assert notes(tuned(system=running), backend="rocm") == ""


@pytest.mark.parametrize(
    ("running", "fix"),
    [
        (system("6.18.3-061803-generic", "24.04"), "linux-generic-hwe-24.04"),
        (system("6.17.0-14-generic", "24.04"), "linux-generic-hwe-24.04"),
        (system("6.17.0-1009-oem", "24.04"), "linux-generic-hwe-24.04"),
        (system("6.14.0-1017-oem", "24.04"), "linux-generic-hwe-24.04"),
        (system("6.8.0-90-generic", "22.04"), "upgrade to 24.04"),
        (system("6.12.57+deb13-amd64", "13", "debian"), "backports"),
    ],
)
def test_these_kernels_refuse_rocm_and_warn_on_vulkan(running, fix):
    assert fix in refusal(tuned(system=running), backend="rocm")
    assert fix in notes(tuned(system=running))


@pytest.mark.parametrize(
    ("mes", "packages", "fix"),
    [
        (0x83, {"linux-firmware": "20240318.git3b128b60"}, "Upgrade linux-firmware "),
        (0x83, {"amdgpu-dkms-firmware": "1:30.20"}, "Remove amdgpu-dkms-firmware"),
        (None, {"firmware-amd-graphics": "20251125-1"}, "Upgrade firmware-amd-graphics"),
    ],
)
def test_bad_firmware_refuses_rocm_and_warns_on_vulkan(mes, packages, fix):
    host = tuned(amd={"mes_version": mes}, packages=MESA | packages)

    assert fix in refusal(host, backend="rocm")
    assert fix in notes(host)


def test_good_loaded_firmware_outranks_the_packages_date():
    host = tuned(amd={"mes_version": 0x80}, packages={"linux-firmware": "20251125-2"})

    assert notes(host, backend="rocm") == ""


@pytest.mark.parametrize("version", ["0.32.2", "0.32.5", "0.32.14"])
def test_rocm_releases_with_wrong_answers_are_refused_unless_allowed(version):
    """ollama/ollama issue 17895."""
    said = refusal(tuned(), backend="rocm", version=version)

    assert "issues/17895" in said
    assert "ollama_backend: vulkan" in said
    assert "17895" in notes(tuned(), backend="rocm", version=version, allow_known_issues=True)
    assert notes(tuned(), version=version) == ""


@pytest.mark.parametrize("version", ["0.32.1", "0.32.15", "0.40.16"])
def test_other_releases_are_left_to_verification(version):
    assert notes(tuned(), backend="rocm", version=version) == ""


@pytest.mark.parametrize(
    ("tag", "is_affected"),
    [
        ("qwen3.6:35b-a3b", True),
        ("qwen3.6:latest", True),
        ("hf.co/unsloth/Qwen3.6-35B-A3B-GGUF:Q4_K_M", True),
        ("qwen3.6:27b", False),
        ("qwen3.5:35b-a3b", False),
    ],
)
def test_a_model_with_wrong_answers_is_known_by_its_name(tag, is_affected):
    stand_in = description("qwen3:8b")
    renamed = stand_in.variants[0].model_copy(update={"tag": tag})
    described = stand_in.model_copy(update={"variants": (renamed,)})

    planned = decide(tuned(), settings(backend="rocm", allow_known_issues=True), [described])

    assert ("gibberish" in "".join(planned.notes)) == is_affected


def test_vulkan_has_its_own_limits():
    said = refusal(tuned(), version="0.17.4", models=["qwen3.5:122b-a10b"])

    assert "ollama_backend: rocm" in said
    assert notes(tuned(), version="0.17.4") == ""
    assert "no Vulkan backend" in refusal(tuned(), version="0.12.10")


def test_every_known_issue_has_a_source():
    assert {bool(issue.sources) for issue in known_issues()} == {True}
