"""Logs of both engine generations, as the probe hands them over.

The files in `recorded` are excerpts of real runs with 2 slots of 2048 tokens and a q8_0 cache:
Ollama 0.24.0 on a CPU, and llama-server b9222 with Ollama's flags on Mesa's software Vulkan device.
No GPU was at hand, so a GPU's log is one of those with the device renamed. The lines that Ollama
0.30 and later add are written here, in the formats of its `discover` and `llm` packages at 0.33.

The `ollama-0.33` files are unedited lines of Ollama 0.33.0-rc2, with that software device presented
as an integrated GPU. Only `whole` has the setting above. In `overridden`, LLAMA_ARG_OVERRIDE_TENSOR
kept the feed-forward tensors in RAM; in `llvmpipe` and `lost`, the GPU went away after the start.
`experts` and `embedder-on-cpu` are the lab's mixture of experts and MiniLM on a simulated card of
1800 MiB, and `drafting` is its model with a multi-token head, on the CPU. Of their dry runs, only
the first is kept.
"""

import re
from pathlib import Path

from ansible_collections.ollama_deploy.core.plugins.module_utils.load_log import telling_lines

LIBRARIES = {"vulkan": "Vulkan", "rocm": "ROCm", "cuda": "CUDA"}
CARDS = {
    "Vulkan": "Radeon 8060S Graphics (RADV GFX1151)",
    "ROCm": "AMD Radeon Graphics",
    "CUDA": "NVIDIA L40S",
}


def recorded(name):
    return (Path(__file__).with_name("recorded") / f"{name}.txt").read_text()


def filtered(*texts):
    return telling_lines("\n".join(texts).splitlines())


def said(message, fields="", level="INFO"):
    return f'time=2026-08-21T10:00:00.000Z level={level} source=x.go:1 msg="{message}" {fields}'


def found_gpu(library, description="Radeon 8060S Graphics"):
    return said(
        "inference compute",
        f"id=0 filter_id=0 library={library} compute=0.0 name={library}0 "
        f'description="{description}" libdirs=ollama driver=0.0 pci_id=0000:c5:00.0 type=iGPU',
    )


FOUND_NO_GPU = recorded("go-engine-cpu").splitlines()[0]
STARTING = said(
    "starting llama-server",
    'cmd="/usr/local/lib/ollama/llama-server --model /models/blobs/sha256-1029 --port 36183 '
    "--host 127.0.0.1 --no-webui --offline -c 4096 -np 2 --log-verbosity 4 --no-log-prefix "
    '--cache-type-k q8_0 --cache-type-v q8_0 --flash-attn on -b 512 -ub 512"',
)


def llama_server(library="Vulkan", name="whole"):
    text = recorded(f"llama-server-{name}").replace("Vulkan", library)
    return f"{STARTING}\n" + re.sub(r"llvmpipe \(.*?\)", CARDS[library], text)


def llama_runner(library):
    text = recorded("llama-runner-cpu").replace("device=CPU", f"device={library}0")
    text = text.replace("CPU  output", f"{library}_Host  output").replace("CPU ", f"{library}0 ")
    return text.replace("load_tensors: ", "load_tensors: offloaded 31/31 layers to GPU\nx: ")


def go_engine(library):
    text = recorded("go-engine-cpu").replace("device=CPU", f"device={library}0")
    input_layer = said("model weights", 'device=CPU size="28.7 MiB"')
    return text.replace("offloaded 0/31", "offloaded 31/31") + input_layer
