import pytest

RUNNING = {"cloud_init": "status: running", "systemd": "starting"}
SUDO = {"sudo": "Sudo version 1.9.15p5"}
KNOWN_TO_2_19 = ["python3.13", "python3.12", "/usr/bin/python3", "python3"]


@pytest.mark.parametrize(("status", "warnings"), [(0, 0), (2, 0), (1, 1)])
def test_cloud_init_is_waited_for_and_only_a_failure_is_mentioned(connect, status, warnings):
    outcome = connect(RUNNING, (status, ""), {})
    assert outcome["shell"].calls[1][0] == "timeout 300 cloud-init status --wait"
    assert (outcome["refusal"], len(outcome["warnings"])) == (None, warnings)


def test_the_wait_for_cloud_init_is_bounded(connect):
    assert "cloud-init is still setting the host up" in connect(RUNNING, (124, ""))["refusal"]


def test_cloud_init_may_reboot_the_host(connect):
    outcome = connect(RUNNING, "Connection closed", "Connection refused", RUNNING, (0, ""), {})
    assert outcome["refusal"] is None
    assert sum("--wait" in script for script, _ in outcome["shell"].calls) == 2


@pytest.mark.parametrize("status", ["done", "disabled", "not started", "not run"])
def test_a_cloud_init_that_is_not_at_work_is_not_waited_for(connect, status):
    assert len(connect({"cloud_init": f"status: {status}"})["shell"].calls) == 1


def test_the_boot_is_waited_for_but_a_stuck_unit_does_not_stop_the_run(connect):
    starting = {"systemd": "starting", "jobs": "112 snapd.seeded.service start running"}

    finished, stuck = connect(starting, starting, {"systemd": "degraded"}), connect(starting)

    assert (finished["seconds"], finished["warnings"]) == (2, [])
    assert "snapd.seeded.service" in finished["shell"].shown[0]
    assert (stuck["seconds"], stuck["refusal"], len(stuck["warnings"])) == (300, None, 1)


@pytest.mark.parametrize(
    ("found", "named", "message"),
    [
        ({"systemd": None}, None, "systemd is not running"),
        ({"python": None}, None, "apt-get install python3"),
        ({"python": "Python 3.8.10 /usr/bin/python3"}, None, "/usr/bin/python3 is 3.8"),
        ({"python": "Python 3.15.0rc1 /usr/bin/python3"}, None, "Upgrade ansible-core"),
        ({"python": None}, "/opt/python", "/opt/python does not run there"),
        ({}, None, "is not root, and the host has no sudo"),
        (SUDO | {"sudo_refusal": "sudo: a password is required"}, None, "Add -K"),
    ],
)
def test_a_host_that_cannot_run_modules_is_refused(connect, found, named, message):
    outcome = connect(found, python=named, sudo="sudo", ansible_pythons=KNOWN_TO_2_19)
    assert message in outcome["refusal"]
    assert not outcome["unreachable"]


@pytest.mark.parametrize(
    ("pythons", "request_", "chosen"),
    [
        (["3.14.4 /usr/bin/python3"], {"ansible_pythons": KNOWN_TO_2_19}, "/usr/bin/python3"),
        (["3.15.0 /usr/bin/python3"], {"ansible_pythons": ["python3.15"]}, "/usr/bin/python3"),
        (["3.15.0 /opt/python"], {"python": "/opt/python"}, "/opt/python"),
        (["3.9.2 /usr/bin/python3", "3.11.2 /bin/python3.11"], {}, "/bin/python3.11"),
    ],
)
def test_the_first_python_that_will_do_is_chosen(connect, pythons, request_, chosen):
    found = {"python": [f"Python {python}" for python in pythons]}
    assert connect(found, **request_)["python"] == chosen


@pytest.mark.parametrize(
    ("found", "escalation"),
    [(SUDO, None), ({"uid": 0}, "none"), ({"sudo": "sudo-rs 0.2.5"}, "sudo_rs")],
)
def test_the_way_to_become_root_follows_the_host(connect, found, escalation):
    assert connect(found, sudo="sudo")["escalation"] == escalation


def test_a_local_connection_needs_no_ssh(connect):
    outcome = connect({}, ssh=None)
    assert (outcome["refusal"], outcome["shell"].calls[0][1]) == (None, "")
