"""A simulated graphics card that really computes, slowly: `card.c` in front of Mesa's lavapipe."""

import json
import shutil
from pathlib import Path

from tests.lab.assets.image import vulkan_image
from tests.lab.cache import cached_directory
from tests.lab.commands import ULIMITS, podman
from tests.lab.host import Host

SOURCE = Path(__file__).with_name("card.c")
FOLDER = "/usr/local/lib/simulated-gpu"  # in a container
MANIFEST = "card.json"
SIZE_FILE = "/etc/simulated-vram-bytes"
SMALL_CARD_BYTES = 1800 * 2**20  # which `tiny_models.experts_model` overflows
_DRIVER = {"library_path": f"{FOLDER}/card.so", "api_version": "1.3.0"}


def driver() -> Path:
    """A folder to put at FOLDER, with the compiled driver and its manifest."""

    def build(output: Path, scratch: Path) -> None:
        shutil.copy(SOURCE, scratch)
        options = ("--rm", "--network=none", f"--volume={scratch}:/work", "--workdir=/work")
        flags = ("-shared", "-fPIC", "-Wall", "-Werror", "-o", "card.so", SOURCE.name)
        podman("run", *options, *ULIMITS, vulkan_image(), "gcc", *flags)
        shutil.copy(scratch / "card.so", output)
        (output / MANIFEST).write_text(json.dumps({"file_format_version": "1.0.0", "ICD": _DRIVER}))

    return cached_directory("simulated-gpu", (SOURCE.read_text(), _DRIVER), build)


def plug_in(host: Host, vram_bytes: int) -> None:
    """Programs find the card once Mesa is installed. `tests.lab.radeon` shows it to a survey."""
    podman("cp", driver(), f"{host.container}:{FOLDER}")
    host.write(SIZE_FILE, str(vram_bytes))
    host.write(f"/etc/vulkan/icd.d/{MANIFEST}", (driver() / MANIFEST).read_text())


def occupy(host: Host, size_bytes: int) -> None:
    """Have another program hold this much of the card's memory. Zero frees it."""
    host.run(f"truncate --size={size_bytes} /dev/shm/simulated-vram.1")
