"""Match the lists of modules in a quantization config, however a checkpoint spells their names."""

import re
from collections.abc import Iterable
from itertools import combinations

from ollama_deploy.models.config_file import ConfigFile

_ROOTS = (
    "",
    "model.",
    "model.language_model.",
    "language_model.model.",
    "language_model.",
    "backbone.",
    "thinker.model.",
)
_ROOT = re.compile(r"^((model|language_model|backbone|thinker)\.)+")
_EXPERT_NUMBER = re.compile(r"(?<=experts\.)\d+")
_REGEX_SIGNS = re.compile(r"^\.\*|[\\(\[|^$+]")

# Each turns transformers' usual name into another that checkpoints or engines use.
_NUMBERED = {"gate_proj": "w1", "down_proj": "w2", "up_proj": "w3"}
_RESPELLINGS = (
    {"self_attn": "mixer", "mamba": "mixer", "mlp": "mixer", "embed_tokens": "embeddings"},
    {"mlp": "block_sparse_moe"},
    {"mlp": "block_sparse_moe", **_NUMBERED},
    {"mlp": "feed_forward", "shared_experts": "shared_expert"},
    {"mlp": "feed_forward", **_NUMBERED},
    {"shared_experts": "shared_expert", "in_proj_qkv": "in_proj_qkvz", "in_proj_z": "in_proj_qkvz"},
    {"shared_experts": "shared_mlp"},
    {"mlp.experts.0": "moe", "mlp.shared_experts": "share_expert"},  # Step
    {  # DeepSeek V4
        **{"self_attn": "attn", "mlp": "ffn", "lm_head": "head", "embed_tokens": "embed"},
        **{"q_a_proj": "wq_a", "q_b_proj": "wq_b", "o_a_proj": "wo_a", "o_b_proj": "wo_b"},
        **{"kv_proj": "wkv", **_NUMBERED},
    },
    {  # Granite
        **{"mlp.experts.0": "block_sparse_moe", "mlp.shared_experts": "shared_mlp"},
        **{"mlp": "shared_mlp", "down_proj": "output_linear"},
        **dict.fromkeys(("gate_proj", "up_proj"), "input_linear"),
    },
    {  # fused
        **{"experts.0": "experts", "gate_proj": "gate_up_proj", "up_proj": "gate_up_proj"},
        **dict.fromkeys(("q_proj", "k_proj", "v_proj"), "qkv_proj"),
    },
)
# Apart, since others' patterns for a dense `mlp` would match `switch_mlp`.
_IN_MLX = (
    {"experts.0": "experts"},
    {"experts.0": "switch_mlp"},
    {"experts.0": "experts.switch_glu"},
    {"mlp.experts.0": "ffn.switch_mlp"},
    {"mlp.experts.0": "block_sparse_moe.switch_mlp"},
    {"mlp.experts.0": "mixer.switch_mlp", "up_proj": "fc1", "down_proj": "fc2"},
)


def spellings(name: str, *, in_mlx: bool = False) -> set[str]:
    """
    >>> "layers.3.block_sparse_moe.experts.0.w1" in spellings("layers.3.mlp.experts.0.gate_proj")
    True
    """
    found = {name}
    for changes in _RESPELLINGS + (_IN_MLX if in_mlx else ()):
        dotted = f".{name}."
        for usual, other in changes.items():
            dotted = dotted.replace(f".{usual}.", f".{other}.")
        found.add(dotted.strip("."))
    return found


class ModuleList:
    """Names, globs and regular expressions. Naming a module names all that is inside it.

    A layer's experts are one module here, so naming one of them names them all.
    """

    def __init__(self, config: ConfigFile, entries: Iterable[object]) -> None:
        self._names: set[str] = set()
        globs, expressions = [], []
        for entry in map(str, entries):
            plain = _EXPERT_NUMBER.sub("0", _ROOT.sub("", entry))
            plain = plain.removesuffix(".weight").strip(".")
            if entry.startswith("re:") or (_REGEX_SIGNS.search(entry) and entry[0] != "*"):
                expressions.append(entry.removeprefix("re:"))
            elif "*" in plain:
                globs.append(".*".join(map(re.escape, re.split(r"\*+", plain))))
            else:
                self._names.add(plain)
        self._globs = re.compile(rf"(?:{'|'.join(globs)})(?:\.|$)") if globs else None
        try:
            self._expressions = [re.compile(expression) for expression in expressions]
        except (re.error, RecursionError, OverflowError) as error:
            raise config.refusal(f"names modules by a broken pattern ({error})") from error

    def holds(self, spelled: set[str]) -> bool:
        """Whether it names the module that has these spellings."""
        return any(map(self._holds, spelled))

    def _holds(self, name: str) -> bool:
        parts = name.split(".")
        runs = (".".join(parts[a:b]) for a, b in combinations(range(len(parts) + 1), 2))
        if self._names and not self._names.isdisjoint(runs):
            return True
        if self._globs and (self._globs.match(name) or self._globs.match(f"model.{name}")):
            return True
        return any(found.match(root + name) for found in self._expressions for root in _ROOTS)
