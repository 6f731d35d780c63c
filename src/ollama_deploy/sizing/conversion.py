"""The second copy of a model that Ollama writes when it first loads a file of its old format.

The architectures are from Ollama's `compatmigrate/migrate.go`. It also converts a few old `llama`
and `bert` files, which only their tokenizers give away. Without room, it converts nothing.
"""

import re

from ollama_deploy.models.description import Variant
from ollama_deploy.models.names import HUGGING_FACE_HOSTS
from ollama_deploy.sizing.engines import Engine

CONVERTS_SINCE = (0, 40, 2)
_ARCHITECTURES = re.compile(
    "deepseekocr|gemma3n?|gemma4|glm4moelite|glmocr|gptoss|laguna|lfm2|llama4|mistral3"
    "|nemotron_h_(moe|omni)|olmo3|qwen25vl|qwen3next|qwen3(5|vl)(moe)?"
)


def converted_bytes(variant: Variant, engine: Engine) -> int:
    """The disk that the copy may take; 0 for a file that is known to need no converting."""
    if not engine.is_ollama or engine.release < CONVERTS_SINCE:
        return 0
    # Files on Hugging Face come from llama.cpp's own converter.
    if variant.runner == "llamacpp" or variant.tag.partition("/")[0] in HUGGING_FACE_HOSTS:
        return 0
    may_be_old = _ARCHITECTURES.fullmatch(variant.architecture)
    return variant.file_bytes + variant.projector_bytes if may_be_old else 0
