"""Loads that hung the GPU, remembered across boots so that none is tried again."""

from __future__ import annotations

import re

from .kernel_log import kernel_log
from .layout import STATE_DIR
from .stored import StoredFile
from .system import Facts, HostError, read_text

# By the load's key. An entry is written before the load, since a hang may take the host down.
LOADS = StoredFile(
    STATE_DIR / "loads.json", {"unfinished": {str: {"model": str, "boot": str, "hung?": str}}}
)


def hung_gpu_tasks(boot: str = "0") -> list[str]:
    """A boot's hung-task reports whose stack passes through AMD's driver."""
    return hung_tasks_in(kernel_log(boot))


def hung_tasks_in(kernel_log: str) -> list[str]:
    reports = re.findall(
        r"(INFO: task .* blocked .*for more than .*)((?:\n(?!.*(?:INFO: task|</TASK>)).*){0,60})",
        kernel_log,
    )
    return [head for head, stack in reports if re.search(r"\[(amdgpu|ttm|amdttm)\b", stack)]


def unfinished_loads() -> Facts:
    return dict(LOADS.read().get("unfinished", {}))


def note_load(model: Facts, **findings: str) -> None:
    boot = read_text("/proc/sys/kernel/random/boot_id").strip().replace("-", "")
    entry = {"model": model["serve_as"], "boot": boot, **findings}
    LOADS.write({"unfinished": unfinished_loads() | {model["load_key"]: entry}})


def forget_load(model: Facts) -> None:
    loads = unfinished_loads()
    if loads.pop(model["load_key"], None):
        LOADS.write({"unfinished": loads})


def require_never_hung(model: Facts) -> None:
    """A load that was merely cut short, as by a power cut, may be tried again by a run."""
    entry = unfinished_loads().get(model["load_key"])
    if entry and (said := entry.get("hung") or next(iter(hung_gpu_tasks(entry["boot"])), None)):
        raise HostError(
            f"This load of {model['serve_as']} has hung the GPU's driver before, so it is not "
            f"tried again. The kernel logged '{said}' Lower ollama_max_load or its `context`, or "
            f"choose a smaller quant. If you have mended the driver, delete {LOADS.path}."
        )
