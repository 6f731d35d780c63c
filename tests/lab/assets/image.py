"""The images of the test hosts and the oracle, from mmdebstrap or a base that podman can pull."""

import functools
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from tests.lab.cache import announce, fingerprint, lock
from tests.lab.commands import AS_ROOT, ULIMITS, podman, run

RECIPES = Path(__file__).parent / "recipes"
DEBIAN_SUITE = "trixie"
LLAMA_CPP_SUITE = "forky"  # The hosts' suite has no llama.cpp.

# What this machine needs to reach a package mirror, its test hosts need too.
INHERITED_APT_SETTINGS = (
    "Acquire::http::Proxy",
    "Acquire::https::Proxy",
    "Acquire::Check-Date",
    "Acquire::Check-Valid-Until",
)


@functools.cache
def host_image() -> str:
    base = os.environ.get("OLLAMA_LAB_BASE_IMAGE") or _debian_image("debian", DEBIAN_SUITE)
    return _built_image("host", base, "Containerfile", "host-key.conf")


@functools.cache
def zstd_host_image() -> str:
    return _built_image("host-zstd", host_image(), "Containerfile.zstd")


def llama_cpp_image() -> str:
    return _debian_image("llama-cpp", LLAMA_CPP_SUITE, "llama.cpp-tools-extra", "python3")


def vulkan_image() -> str:
    """The same llama.cpp with its Vulkan backend, Mesa, and what builds the simulated GPU."""
    vulkan = ("libggml0-backend-vulkan", "mesa-vulkan-drivers", "libvulkan-dev")
    return _debian_image(
        "vulkan", LLAMA_CPP_SUITE, "llama.cpp-tools-extra", *vulkan, "gcc", "libc6-dev"
    )


def _built_image(name: str, base: str, containerfile: str, *copied: str) -> str:
    recipe = [(RECIPES / file).read_text() for file in (containerfile, *copied)]

    def build(tag: str) -> None:
        options = ("--network=host", "--layers=false", f"--build-arg=BASE={base}", *ULIMITS)
        podman("build", *options, f"--file={RECIPES / containerfile}", f"--tag={tag}", RECIPES)

    return _cached_image(name, (base, recipe), build)


def _debian_image(name: str, suite: str, *packages: str) -> str:
    settings = run("apt-config", "dump", "--no-empty", *INHERITED_APT_SETTINGS).stdout
    options = ["--variant=apt", *(f"--aptopt={line}" for line in settings.splitlines())]
    options += [f"--include={package}" for package in packages]

    def build(tag: str) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            tarball = Path(scratch, "root.tar")
            run(*AS_ROOT, "mmdebstrap", *options, suite, tarball)
            podman("import", tarball, tag)

    return _cached_image(name, (suite, options), build)


def _cached_image(name: str, recipe: object, build: Callable[[str], None]) -> str:
    tag = f"localhost/ollama-deploy-lab/{name}:{fingerprint(recipe)}"
    with lock(f"image-{name}"):
        if podman("image", "exists", tag, check=False).returncode != 0:
            announce(f"the {name} image")
            build(tag)
    return tag
