import pytest

from ollama_deploy.errors import DeployError
from ollama_deploy.platforms.nvidia.facts import DockerFacts
from ollama_deploy.platforms.nvidia.toolkit import CGROUPFS, notes, prepare
from tests.unit.deploy.builders import settings

URL = "http://127.0.0.1:8000/toolkit"
READY = {"toolkit": True, "runtimes": ["nvidia"]}
CONFIGURE = {"install": False, "repository": None}


@pytest.mark.parametrize(
    ("found", "cgroupfs", "expected"),
    [
        ({}, False, {"install": True, "repository": URL}),
        ({"toolkit_source": True}, False, {"install": True, "repository": None}),
        (
            {"containers": ["db"], "live_restore": True},
            False,
            {"install": True, "repository": URL},
        ),
        ({"toolkit": True}, False, CONFIGURE),
        ({"toolkit": True, "containers": ["db"]}, False, None),
        (READY, False, None),
        (READY | {"containers": ["ollama-deploy"]}, True, CONFIGURE),
        (READY | {"exec_options": [CGROUPFS]}, True, None),
    ],
)
def test_docker_is_changed_only_as_far_as_needed(found, cgroupfs, expected):
    wanted = settings(docker_cgroupfs=cgroupfs, container_toolkit_url=URL)
    assert prepare(DockerFacts(**found), wanted) == expected


@pytest.mark.parametrize("found", [{}, READY, READY | {"live_restore": True}])
def test_other_containers_are_never_stopped(found):
    with pytest.raises(DeployError, match="would stop other containers: db"):
        prepare(DockerFacts(**found, containers=["db"]), settings(docker_cgroupfs=True))


def test_the_cgroup_fix_is_offered_until_it_is_taken():
    assert "ollama_docker_cgroupfs" in notes(DockerFacts(), settings())[0]
    assert notes(DockerFacts(), settings(docker_cgroupfs=True)) == []
    assert notes(DockerFacts(exec_options=[CGROUPFS]), settings()) == []
