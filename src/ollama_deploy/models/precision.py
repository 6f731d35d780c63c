"""How wide a checkpoint stores each of its matrices, from its quantization config.

Read from transformers 5.27, compressed-tensors 0.21, mlx-lm 0.32 and vLLM's `gptq_utils.py`.
Whatever a config leaves in doubt is taken to be wide.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from ollama_deploy.models.config_file import ConfigFile, read_config
from ollama_deploy.models.module_names import ModuleList, spellings

_EXCLUSIONS = (
    "ignore exclude exclude_modules ignored_layers modules_to_not_convert llm_int8_skip_modules"
)


class Role(Enum):
    LINEAR = auto()
    EXPERTS = auto()  # routed ones
    TABLE = auto()  # looked up, a row at a time
    OUTPUT = auto()
    DELICATE = auto()  # routers, gates and the like, which quantizers pass over
    TOWER = auto()  # for vision or audio


class Matrix(NamedTuple):
    name: str  # as transformers usually has it, such as "layers.0.mlp.up_proj"
    inputs: int
    outputs: int
    role: Role = Role.LINEAR

    @property
    def elements(self) -> int:
        return self.inputs * self.outputs


class Encoding(NamedTuple):
    name: str  # as --quant would take it
    bits: float
    scale_bits: int = 0  # of each group's scale and zero
    group: int = 0  # weights that share them; 0 is a row

    def bits_of(self, matrix: Matrix) -> float:
        return self.bits + self.scale_bits / (self.group or matrix.inputs or 1)


_FLOATS = {
    "nvfp4": Encoding("nvfp4", 4, 8, 16),
    "mxfp4": Encoding("mxfp4", 4, 8, 32),
    "mxfp8": Encoding("mxfp8", 8, 8, 32),
    "fp8": Encoding("fp8", 8),
}
Rule = tuple[Iterable[object], Encoding]


class Precision:
    def __init__(self, config: ConfigFile, modelopt_file: Path) -> None:
        # Engines load 32-bit weights as 16-bit ones.
        is_half = str(config.first("dtype", "torch_dtype")) in ("float16", "float32")
        self.wide = Encoding("F16" if is_half else "BF16", 16)
        settings = config.part("quantization", "quantization_config", "compression_config")
        if not settings.fields and modelopt_file.is_file():
            settings = read_config(modelopt_file)
        self._settings = settings = settings.nested(
            settings.first("quantization") or settings.fields
        )
        is_mlx = "bits" in settings and "quant_method" not in settings
        self.method = "mlx" if is_mlx else str(settings.first("quant_method") or "").lower()
        self.is_quantized = bool(settings.fields)
        self._defaults = self._by_role(config) if settings.fields else {}
        excluded = (entry for name in _EXCLUSIONS.split() for entry in settings.items(name))
        rules = [(excluded, self.wide), *self._overrides()]
        self._rules = [(ModuleList(settings, entries), storage) for entries, storage in rules]

    def storage(self, matrix: Matrix) -> Encoding:
        if not self.is_quantized or matrix.role in (Role.DELICATE, Role.TOWER):
            return self.wide
        default = self._defaults.get(matrix.role, self.wide)
        if matrix.role is Role.TABLE and default == self.wide:  # which a broad pattern cannot alter
            return default
        spelled = spellings(matrix.name, in_mlx=self.method == "mlx")
        return next((storage for named, storage in self._rules if named.holds(spelled)), default)

    def _by_role(self, config: ConfigFile) -> dict[Role, Encoding]:
        """For the matrices that no list names."""
        settings, usual = self._settings, self._usual()
        defaults = dict.fromkeys((Role.LINEAR, Role.EXPERTS), usual)
        if self.method == "mlx":
            defaults |= dict.fromkeys((Role.TABLE, Role.OUTPUT), usual)
        elif self.method == "mxfp4":  # transformers packs nothing else
            defaults[Role.LINEAR] = self.wide
        elif self.method == "bitsandbytes":
            # It replaces linear layers, and since transformers 5 experts are not made of those.
            if (
                str(config.first("transformers_version")) >= "5"
                and "transformers_version" in config
            ):
                defaults[Role.EXPERTS] = self.wide
        elif settings.first("lm_head") is True:
            defaults[Role.OUTPUT] = usual
        elif bits := settings.number("head_bits"):
            defaults[Role.OUTPUT] = usual._replace(bits=bits)
        if "fp4" in (config.first("expert_dtype"), settings.first("expert_dtype")):
            defaults[Role.EXPERTS] = _FLOATS["mxfp4"]
        if settings.items("modules_in_block_to_quantize"):
            return {}
        return defaults

    def _usual(self) -> Encoding:
        settings, method = self._settings, self.method
        if method in ("fp8", "fbgemm_fp8"):
            rows, columns, *_ = *settings.numbers("weight_block_size"), 0, 0
            has_scales = rows * columns or method == "fbgemm_fp8"
            return Encoding("fp8", 8, 32 if has_scales else 0, rows * columns)
        if method in _FLOATS:
            return _FLOATS[method]
        if settings.part("quantized_layers").fields:
            return self.wide
        if groups := self._groups():
            linear = (storage for targets, storage in groups if "Linear" in targets)
            return next(linear, self.wide)
        if "quant_algo" in settings:
            return _modelopt(settings)
        if settings.first("load_in_4bit", "_load_in_4bit"):
            # A 32-bit scale for each 64 weights, or an 8-bit one with scales of its own.
            return Encoding("4bit", 4, 9 if settings.first("bnb_4bit_use_double_quant") else 32, 64)
        if settings.first("load_in_8bit", "_load_in_8bit"):
            return Encoding("8bit", 8, 32)
        return self._integers(settings)

    def _integers(self, settings: ConfigFile) -> Encoding:
        """With a 16-bit scale and zero for each group."""
        bits, group = settings.first("bits", "w_bit"), settings.first("group_size", "q_group_size")
        if type(bits) not in (int, float) or not 0 < bits <= 32:
            return Encoding(self.method or "unnamed", 16)
        if bits >= 16:
            return self.wide
        if self.method == "exl3":
            return Encoding(f"exl3-{bits}", bits)
        prefix, usual_group = ("mlx-", 64) if self.method == "mlx" else ("", 128)
        size = 0 if group == -1 else settings.number("group_size", "q_group_size") or usual_group
        return _FLOATS.get(
            str(settings.first("mode")), Encoding(f"{prefix}{bits}bit", bits, 32, size)
        )

    def _groups(self) -> list[tuple[list[str], Encoding]]:
        groups = map(self._settings.nested, self._settings.part("config_groups").fields.values())
        return [
            (group.words("targets") or ["Linear"], _compressed(group.part("weights")) or self.wide)
            for group in groups
        ]

    def _overrides(self) -> Iterator[Rule]:
        """In the order in which they apply."""
        settings = self._settings

        def changed(changes: object) -> Encoding:
            return self._integers(
                settings.nested(settings.fields | settings.nested(changes).fields)
            )

        for pattern, changes in settings.part("dynamic").fields.items():  # GPTQ's
            expression = "re:" + pattern.removeprefix("-:").removeprefix("+:")
            yield [expression], self.wide if pattern.startswith("-:") else changed(changes)

        named: defaultdict[Encoding, list[str]] = defaultdict(list)
        for name, layer in settings.part("quantized_layers").fields.items():  # ModelOpt's
            named[_modelopt(settings.nested(layer))].append(name)
        for name, changes in settings.part("extra_config").fields.items():  # AutoRound's
            named[changed(changes)].append(name)
        for name, own in settings.fields.items() if self.method == "mlx" else ():
            if own is False or isinstance(own, dict):
                named[self._integers(settings.nested(own)) if own else self.wide].append(name)
        for targets, storage in self._groups():
            named[storage] += (target for target in targets if target != "Linear")
        for block in settings.items("modules_in_block_to_quantize"):
            named[self._usual()] += block if isinstance(block, list) else [block]
        for storage in sorted(named, key=lambda storage: -storage.bits):
            yield named[storage], storage


def _modelopt(settings: ConfigFile) -> Encoding:
    """From a name such as W4A16_NVFP4, FP8_PB_WO or INT4_AWQ."""
    algorithm = str(settings.first("quant_algo")).lower()
    if found := next((name for name in _FLOATS if name in algorithm.split("_")), None):
        return _FLOATS[found]
    if algorithm.startswith(("int4", "w4")):
        return Encoding("4bit", 4, 32, settings.number("group_size") or 128)
    return (
        Encoding("8bit", 8, 32) if algorithm.startswith(("int8", "w8")) else Encoding(algorithm, 16)
    )


def _compressed(weights: ConfigFile) -> Encoding | None:
    """A scheme of compressed-tensors, which may quantize only the activations."""
    bits = weights.number("num_bits")
    group = 0 if weights.first("group_size") == -1 else weights.number("group_size")
    if not 0 < bits < 16:
        return None
    if weights.first("type") != "float":
        zero_bits = bits if weights.first("symmetric") is False else 0
        return Encoding(f"{bits}bit", bits, 16 + zero_bits, group)
    if bits == 4:
        return _FLOATS["mxfp4" if group == 32 else "nvfp4"]
    if group == 32:
        return _FLOATS["mxfp8"]
    return Encoding("fp8", 8, 32 if weights.first("strategy") in ("channel", "block") else 0)
