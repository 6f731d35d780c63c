"""Refusals that need only the survey."""

from ollama_deploy.errors import DeployError
from ollama_deploy.inventory.bind import Bind
from ollama_deploy.survey import Survey

UBUNTU_RELEASES = ("22.04", "24.04", "26.04")
OLDEST_DEBIAN = 12  # the first whose Python can run the modules
ARCHITECTURES = ("x86_64", "aarch64")


def require_supported(survey: Survey) -> None:
    system = survey.system
    ubuntu = system.id == "ubuntu" and system.version in UBUNTU_RELEASES
    # Debian's testing and unstable have no number.
    debian = system.id == "debian" and int(system.version or OLDEST_DEBIAN) >= OLDEST_DEBIAN
    if not (ubuntu or debian):
        raise DeployError(
            f"This host runs {system.name}. Install Ubuntu {', '.join(UBUNTU_RELEASES)}, "
            f"or Debian {OLDEST_DEBIAN} or later."
        )
    if not system.systemd:
        raise DeployError(
            "systemd is not running on this host, and the server is a systemd service. "
            "Use a VM or a machine, not a container without an init."
        )
    if system.architecture not in ARCHITECTURES:
        raise DeployError(
            f"This host is {system.architecture}; Ollama needs {' or '.join(ARCHITECTURES)}."
        )


def require_unmasked(survey: Survey) -> None:
    if survey.unit_masked:
        raise DeployError(
            "ollama.service is masked, so it cannot start. Run `systemctl unmask ollama` there."
        )


def require_free_port(survey: Survey, bind: Bind) -> None:
    for holder in survey.server.listeners:
        if holder.port == bind.port and not holder.ours:
            raise DeployError(
                f"Port {bind.port} is held by {holder.program or 'a process'} (pid {holder.pid}, "
                f"uid {holder.uid}), which is not the Ollama service. Stop it, or choose another "
                "port with ollama_host. If it is an Ollama with models that you want, set "
                "ollama_models_dir to its store."
            )


def require_sound_checkpoint(survey: Survey) -> None:
    if survey.checkpoint_damage:
        raise DeployError(survey.checkpoint_damage)
