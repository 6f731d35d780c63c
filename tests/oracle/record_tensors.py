"""Learn each model's tensors from the engine's complaints, and write them to tensors.json.

Run `python -m tests.oracle.record_tensors [MODEL...]` after changing models.py.
"""

import json
import re
import sys
import tempfile
from pathlib import Path

from ollama_deploy.sizing.engines import Setting
from tests.oracle.engine import refusal
from tests.oracle.models import MODELS, Model
from tests.oracle.weightless import RECORDED, Shapes, write_weightless

_LAYER = re.compile(r"blk\.(\d+)\.(.+)")


def learn(model: Model, path: Path) -> Shapes:
    shapes = {name: [1] for name in model.optional_tensors}
    while True:
        log = refusal(write_weightless(path, model.architecture, model.keys, shapes), Setting(256))
        if log is None:
            return shapes
        if missing := re.search(r"tensor '(.+?)' not found", log):
            learned = {name: [1] for name in _from_this_layer_on(missing[1], model)}
        elif wrong := re.search(r"tensor '(.+?)' has wrong shape; expected ([\d, ]+), got", log):
            shape = [int(side) for side in wrong[2].split(",")]
            learned = {n: shape for n in _from_this_layer_on(wrong[1], model) if n in shapes}
        elif "wrong number of tensors" in log:
            used = set(re.findall(r"(?:loading|unused) tensor (\S+)", log))
            shapes = {name: shape for name, shape in shapes.items() if name in used}
            continue
        else:
            learned = {}
        if learned.items() <= shapes.items():
            sys.exit(f"The engine cannot load {model.architecture}:\n{log[-1500:]}")
        shapes |= learned


def _from_this_layer_on(name: str, model: Model) -> list[str]:
    """Later layers are likely to need the same tensor. Those that do not are dropped at the end."""
    if match := _LAYER.fullmatch(name):
        return [f"blk.{n}.{match[2]}" for n in range(int(match[1]), model.keys["block_count"])]
    return [name]


def _rows(shapes: Shapes, layers: int) -> list[list[object]]:
    flags: dict[tuple[str, tuple[int, ...]], list[str]] = {}
    for name, shape in shapes.items():
        if match := _LAYER.fullmatch(name):
            row = flags.setdefault((f"blk.{{}}.{match[2]}", tuple(shape)), ["0"] * layers)
            row[int(match[1])] = "1"
        else:
            flags[name, tuple(shape)] = []
    return [[name, shape, "".join(row)] for (name, shape), row in flags.items()]


def main(names: list[str]) -> None:
    recorded = json.loads(RECORDED.read_text()) if names else {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in names or MODELS:
            shapes = learn(MODELS[name], Path(scratch, "model.gguf"))
            recorded[name] = _rows(shapes, MODELS[name].keys["block_count"])
    blocks = (
        f'"{name}": [\n' + ",\n".join(f"  {json.dumps(row)}" for row in recorded[name]) + "\n]"
        for name in MODELS
        if name in recorded
    )
    RECORDED.write_text("{\n" + ",\n".join(blocks) + "\n}\n")


if __name__ == "__main__":
    main(sys.argv[1:])
