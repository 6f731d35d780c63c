"""What Docker needs before a container can have the GPU."""

from ollama_deploy.errors import DeployError
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.platforms.nvidia.facts import DockerFacts

OUR_CONTAINER = "ollama-deploy"
CGROUPFS = "native.cgroupdriver=cgroupfs"


def prepare(docker: DockerFacts, settings: Settings) -> dict[str, object] | None:
    """For the task file, which restarts Docker. None if Docker is to be left alone."""
    if docker.config_damage:
        raise DeployError(docker.config_damage)
    has_cgroupfs = CGROUPFS in docker.exec_options
    required = not docker.toolkit or (settings.docker_cgroupfs and not has_cgroupfs)
    others = [name for name in docker.containers if name != OUR_CONTAINER]
    # Not even live-restore carries a container over a change of cgroup driver.
    survive = docker.live_restore and (has_cgroupfs or not settings.docker_cgroupfs)
    would_stop = [] if survive else others
    if required and would_stop:
        raise DeployError(
            "Docker must restart to be set up for the GPU, which would stop other containers: "
            f"{', '.join(would_stop)}. Stop them and run again, or set "
            "ollama_install_method: script."
        )
    # A toolkit that Docker found as it started works without the runtime's entry.
    if not required and ("nvidia" in docker.runtimes or would_stop):
        return None
    needs_source = not (docker.toolkit or docker.toolkit_source)
    url = settings.container_toolkit_url.rstrip("/")
    return {"install": not docker.toolkit, "repository": url if needs_source else None}


def notes(docker: DockerFacts, settings: Settings) -> list[str]:
    if settings.docker_cgroupfs or CGROUPFS in docker.exec_options:
        return []
    return [
        "A `systemctl daemon-reload` can take the GPU from a running container. "
        "ollama_docker_cgroupfs: true prevents that."
    ]
