"""amdgpu's job timeout is raised where nobody set it, and never stops a run."""

import pytest

from ollama_deploy.units import GIB
from tests.unit.strix_halo.machines import BIG, LIMIT, TIMEOUT, asked, notes, strix, tasks, tuned


def by_hand(value, name="amdgpu.lockup_timeout"):
    return {"hand_set": [{"file": "/etc/default/grub", "name": name, "value": value}]}


@pytest.mark.parametrize("backend", ["vulkan", "rocm"])
def test_a_working_host_without_it_goes_on_and_reboots_only_with_consent(backend):
    host = tuned(boot=asked(LIMIT, command_line=[LIMIT]))

    found = tasks(host, backend=backend, **BIG)

    assert (found.request.options, found.reboot, found.stop) == ((LIMIT, TIMEOUT), False, None)
    assert "reboot when it suits you" in notes(host, backend=backend, **BIG)
    assert tasks(host, backend=backend, allow_reboot=True, **BIG).reboot


def test_a_host_that_needs_no_new_limit_gets_it_too():
    host = strix(gtt_bytes=120 * GIB, boot=by_hand("31457280", "ttm.pages_limit"))
    found = tasks(host, **BIG)
    assert (found.request.options, found.stop) == ((TIMEOUT,), None)


@pytest.mark.parametrize(
    ("boot", "said"),
    [
        (asked(LIMIT, TIMEOUT, command_line=[LIMIT]), "did not take effect"),
        ({"has_grub": False}, "has no update-grub"),
    ],
)
def test_one_that_cannot_be_had_is_only_noted(boot, said):
    found = tasks(tuned(boot=boot), allow_reboot=True, **BIG)

    assert (found.request, found.reboot, found.stop) == (None, False, None)
    assert said in notes(tuned(boot=boot), **BIG)
    assert TIMEOUT in notes(tuned(boot=boot), **BIG)


def test_a_stop_names_only_what_the_plan_needs():
    assert "The plan needs a GPU memory limit of 112.0 GiB, which" in tasks(strix(), **BIG).stop


@pytest.mark.parametrize(
    ("value", "is_short"), [("30000", False), ("-1", False), ("0,90000", False), ("5000", True)]
)
@pytest.mark.parametrize("in_a_file", [True, False])
def test_the_users_value_is_kept(value, is_short, in_a_file):
    running = [LIMIT] if in_a_file else [LIMIT, f"amdgpu.lockup-timeout={value}"]
    host = tuned(boot=asked(LIMIT, command_line=running) | (by_hand(value) if in_a_file else {}))

    found = tasks(host, allow_reboot=True)

    assert (found.request, found.reboot) == (None, False)
    assert "is left as it is, but a long prompt" in notes(host) if is_short else not notes(host)


def test_ours_gives_way_to_a_value_that_the_user_sets_later():
    boot = asked(LIMIT, TIMEOUT, command_line=[LIMIT, TIMEOUT]) | by_hand("30000")
    assert tasks(tuned(boot=boot)).request.options == (LIMIT,)


def test_ours_is_not_taken_for_the_users_after_an_uninstall():
    found = tasks(tuned(boot={"command_line": [LIMIT, TIMEOUT]}), allow_reboot=True)
    assert (found.request.options, found.reboot) == ((LIMIT, TIMEOUT), False)
