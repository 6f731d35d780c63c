"""Real models, converted by real Ollama into the store that the lab's registry serves."""

import os
from pathlib import Path
from urllib.request import urlretrieve

from tests.lab.assets.archives import ARCHIVE, unpack_without_cuda
from tests.lab.assets.image import RECIPES, host_image
from tests.lab.assets.releases import BASE_VERSION, published_release
from tests.lab.cache import cached_directory
from tests.lab.commands import ULIMITS, podman

COMMON_FILES = (
    "config.json",
    "model.safetensors",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
)
SOURCES = {
    "smol": ("HuggingFaceTB/SmolLM2-135M-Instruct", ("generation_config.json",)),
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", ("modules.json", "1_Pooling/config.json")),
}


def model_store() -> Path:
    """A directory with `blobs` and `manifests`, as `OLLAMA_MODELS` would name."""
    script = (RECIPES / "make-models.sh").read_text()

    def build(_output: Path, scratch: Path) -> None:
        for name, (repository, extra_files) in SOURCES.items():
            _download(repository, COMMON_FILES + extra_files, scratch / name)
        unpack_without_cuda(published_release(BASE_VERSION) / ARCHIVE, scratch / "ollama")
        options = ("--rm", "--network=none", f"--user={os.getuid()}:{os.getgid()}", *ULIMITS)
        podman("run", *options, f"--volume={scratch}:/build", host_image(), "sh", "-c", script)

    return cached_directory("models", (COMMON_FILES, SOURCES, script, BASE_VERSION), build)


def _download(repository: str, files: tuple[str, ...], directory: Path) -> None:
    for name in files:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        urlretrieve(f"https://huggingface.co/{repository}/resolve/main/{name}", directory / name)
