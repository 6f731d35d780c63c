"""Whether Ollama can run on a host, which release is to, and what must be installed for it."""

import re
from pathlib import PurePosixPath

from ollama_deploy.deploy.record import read_record
from ollama_deploy.deploy.storage import ChosenStore
from ollama_deploy.errors import DeployError
from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.sizing.hardware import Backend
from ollama_deploy.survey import Survey, System
from ollama_deploy.versions import DEFAULT_OLLAMA_VERSION

UBUNTU_RELEASES = ("22.04", "24.04", "26.04")
OLDEST_DEBIAN = 12  # the first whose Python can run the modules
ARCHITECTURES = ("x86_64", "aarch64")


class Installation(Frozen):
    version: str
    reason: str | None  # why it must be installed; None if it is already in place
    rocm: bool = False
    image: str | None = None  # on the Docker route
    keep_release: bool = False  # This field and those below are for the native route.
    method: str = ""
    script_url: str = ""
    release_url: str = ""
    apt_wait_seconds: int = 0
    notes: tuple[str, ...] = ()


def require_supported(system: System) -> None:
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


def choose_version(survey: Survey, settings: Settings) -> str:
    record = read_record(survey)
    recorded = record.version if record else None
    if settings.route == "docker":
        tagged = re.search(r":(\d+\.\d+\.\d+(-rc\d+)?)", settings.docker_image or "")
        kept = (tagged and tagged[1]) or survey.server.version or recorded or survey.release.version
    else:
        kept = survey.installed_version or recorded
    return settings.version or kept or DEFAULT_OLLAMA_VERSION


def choose_installation(
    survey: Survey, settings: Settings, backend: Backend, store: ChosenStore
) -> Installation:
    release, rocm = survey.release, backend == "rocm"
    version = choose_version(survey, settings)
    if settings.route == "docker":
        image = settings.docker_image or f"ollama/ollama:{version}{'-rocm' if rocm else ''}"
        is_running = (survey.server.route, survey.server.version) == ("docker", version)
        reason = None if is_running else "no container runs it"
        return Installation(version=version, reason=reason, image=image, notes=_snap_notes(survey))

    if release.damage:
        reason = release.damage
    elif release.version != version:
        reason = f"the host has {release.version or 'none'}"
    elif rocm and not any(name.startswith("rocm") for name in release.libraries):
        reason = "the installed one has no ROCm libraries"
    else:
        reason = None
    if reason and not release.replaceable:
        raise DeployError(
            f"Ollama {version} is needed ({reason}), but the service runs {release.binary}, which "
            "something else installed. Update that yourself, or remove it and its unit."
        )
    libraries = PurePosixPath(release.binary).parent.parent / "lib/ollama"
    if reason and store.is_under(str(libraries)):
        raise DeployError(
            f"Installing Ollama {version} replaces {libraries}, and the store {store.path} is in "
            "it. Move any models, and set ollama_models_dir to a folder elsewhere."
        )
    if reason and release.obstacle:
        raise DeployError(release.obstacle)
    outlives_host = store.mount_point != "/"
    return Installation(
        version=version,
        reason=reason,
        rocm=rocm,
        keep_release=outlives_host if settings.keep_release is None else settings.keep_release,
        method=settings.install_method,
        script_url=settings.install_script_url,
        release_url=settings.release_url,
        apt_wait_seconds=settings.boot_wait_seconds,
        notes=tuple(
            f"{copy} is another copy of Ollama, which runs never update. The service runs "
            f"{release.binary}, and `ollama` in a shell may be the other one."
            for copy in release.other_copies
        ),
    )


def _snap_notes(survey: Survey) -> tuple[str, ...]:
    if not survey.docker.snap:
        return ()
    if survey.docker.compose:
        return ("Docker is installed twice, once as a snap. The server uses the packaged one.",)
    raise DeployError(
        "Docker is installed as a snap, which may read neither our Compose file nor the store, "
        "and a second Docker would contend with it. Use ollama_install_method: script, or move "
        "your containers to Docker's packages and run `snap remove docker`."
    )


def missing_packages(survey: Survey, settings: Settings, *, firewall: bool) -> tuple[str, ...]:
    wanted = ["nftables"] if firewall else []
    if survey.volume and not survey.volume.filesystem:
        wanted += ["e2fsprogs"]
    if settings.route == "docker":
        wanted += _docker_packages(survey)
    return tuple(name for name in wanted if name not in survey.packages)


def _docker_packages(survey: Survey) -> list[str]:
    if survey.docker.compose:
        return []
    if "docker-ce" in survey.packages:
        return ["docker-compose-plugin"]
    if survey.system.id == "ubuntu":
        return ["docker-compose-v2"] + ["docker.io"] * (not survey.docker.installed)
    if survey.system.version == "12":
        raise DeployError(
            "Debian 12 packages only Compose 1. Install Docker's own packages with the Compose "
            "plugin, or set ollama_install_method: script."
        )
    return ["docker.io", "docker-cli", "docker-compose"]
