"""Debian's llama-server on the simulated card, in a container with no network."""

import shlex
from pathlib import Path

from ollama_deploy.sizing.plan import PlannedModel
from tests.lab import gpu
from tests.lab.assets.image import vulkan_image
from tests.lab.commands import ULIMITS, LabError, podman

# How far to let it go. Only the last has it compute, which on the card first compiles shaders.
FITTED = "fitting params to free memory took"  # before any weights are read
ALLOCATED = "sched_reserve: reserve took"
READY = "model loaded"
_SECONDS = 300


def runner_log(weights: Path, planned: PlannedModel, vram_bytes: int, until: str) -> str:
    """With the flags that Ollama gives it."""
    command = (
        f"llama-server --model /model -c {planned.context * planned.parallel} "
        f"-np {planned.parallel} --log-verbosity 4 --no-log-prefix --no-log-timestamps "
        f"--cache-type-k {planned.kv_cache_type} --cache-type-v {planned.kv_cache_type} "
        f"--flash-attn on -b {planned.batch} -ub {planned.batch} --offline --no-warmup"
    )
    if planned.draft_tokens:
        command += f" --spec-type draft-mtp --spec-draft-n-max {planned.draft_tokens}"
    if planned.device == "cpu":
        command += " --device none"
    # The container ends with this shell, and the server with it.
    script = (
        f"echo {vram_bytes} > {gpu.SIZE_FILE}; mkfifo /log; {command} > /log 2>&1 &"
        f"timeout {_SECONDS} sed {shlex.quote(f'/{until}/q')} /log"
    )
    options = ("--rm", "--network=none", f"--env=VK_DRIVER_FILES={gpu.FOLDER}/{gpu.MANIFEST}")
    volumes = (f"--volume={gpu.driver()}:{gpu.FOLDER}:ro", f"--volume={weights}:/model:ro")
    log = podman("run", *options, *volumes, *ULIMITS, vulkan_image(), "sh", "-c", script).stdout
    if until not in log:
        raise LabError(f"llama-server ended before it logged '{until}':\n{log}")
    return f'msg="starting llama-server" cmd="{command}"\n{log}'
