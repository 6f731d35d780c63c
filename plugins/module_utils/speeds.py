"""How fast each model was when it last passed verification on this host."""

import time

from .layout import STATE_DIR
from .stored import StoredFile
from .system import Facts

_SPEED = {"tokens_per_second": (int, float), "measured_at": str, "tag": str}
SPEEDS = StoredFile(STATE_DIR / "speeds.json", {"models": {str: _SPEED}})


def last_speeds() -> Facts:
    return dict(SPEEDS.read().get("models", {}))


def remember_speeds(models: list[Facts], measured: dict[str, float]) -> None:
    speeds, now = last_speeds(), time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    tags = {model["serve_as"]: model["tag"] for model in models}
    for name, rate in measured.items():
        speeds[name] = {"tokens_per_second": rate, "measured_at": now, "tag": tags[name]}
    SPEEDS.write({"models": {name: speeds[name] for name in speeds.keys() & tags.keys()}})
