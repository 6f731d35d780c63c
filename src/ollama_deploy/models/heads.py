"""Tags that add a multi-token prediction head to a model: `27b-mtp-q8_0` beside `27b-q8_0`."""

import math
from collections.abc import Iterable

from ollama_deploy.models.architectures import ARCHITECTURES
from ollama_deploy.models.description import Variant, model_integer

MARK = "mtp"
_DEFAULT_SPELLING = "q4_K_M"  # what a library tag without a quant stands for
_IDENTITY_KEYS = ("embedding_length", "context_length", "expert_count")
_RELEASE_KEYS = ("general.version", "general.finetune")


def is_marked(name: str) -> bool:
    return MARK in name.lower().replace(":", "-").replace("_", "-").split("-")


def marked_stems(stems: Iterable[str]) -> list[str]:
    """
    >>> marked_stems(["27b-", "27b-mtp-", ""])
    ['27b-mtp-', 'mtp-']
    """
    return [f"{stem}{MARK}-" for stem in stems if not is_marked(stem)]


def spelled_out(tag: str) -> str | None:
    """The library publishes a head only under tags that name a quant.

    >>> spelled_out("27b-mtp"), spelled_out("27b")
    ('27b-mtp-q4_K_M', None)
    """
    return f"{tag}-{_DEFAULT_SPELLING}" if tag.lower().rpartition("-")[2] == MARK else None


def may_gain_head(variant: Variant) -> bool:
    """A legacy head does not count: its publisher offers another file to draft with."""
    kind = ARCHITECTURES.get(variant.architecture)
    return bool(kind and kind.drafts) and not variant.lists_head


def adds_only_a_head(variant: Variant, plain: Variant) -> bool:
    """Whether the headers agree on all else. Converters differ by a few small tensors."""

    def identity(each: Variant) -> tuple[object, ...]:
        numbers = (model_integer(each.metadata, key) for key in _IDENTITY_KEYS)
        return each.architecture, each.vocab_size, each.trunk_layers, *numbers

    def differs(key: str) -> bool:
        both = (variant.metadata, plain.metadata)
        stated = {str(keys[key]).lower() for keys in both if key in keys}
        return len(stated) > 1

    return (
        variant.weights.draft_head_bytes > 0
        and identity(variant) == identity(plain)
        and not any(map(differs, _RELEASE_KEYS))
        and math.isclose(
            variant.weights.trunk_parameters, plain.weights.trunk_parameters, rel_tol=1e-3
        )
    )
