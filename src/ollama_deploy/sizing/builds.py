"""What differs between the builds of llama.cpp that Ollama's releases pin.

Read from the source of several builds. A change counts from the first release that is
known to have it, which may be later than the first that does.
"""

from typing import NamedTuple

from ollama_deploy.sizing.engines import Engine
from ollama_deploy.sizing.geometry import Geometry

_HALF_MASKS_SINCE = (0, 30, 10)  # as a public log shows
_B10256_SINCE = (0, 32, 8)
# Its pin was not read. Ollama follows llama.cpp within days, and this release is the later one.
_B11669_SINCE = (0, 40, 16)
# Ollama asks any file with next-token layers to draft, and a build that cannot fails to load it.
_DRAFT_IN_B10256 = {
    *("cohere2moe", "deepseek2", "deepseek32", "deepseek4", "glm-dsa"),
    *("hy_v3", "mimo2", "qwen3next", "step35"),
}


class Build(NamedTuple):
    release: tuple[int, ...] | None  # Ollama's

    @classmethod
    def of(cls, engine: Engine) -> "Build":
        return cls(engine.release if engine.is_ollama else None)

    @property
    def has_half_masks(self) -> bool:
        """It builds the masks for flash attention in f16, instead of converting them."""
        return self._since(_HALF_MASKS_SINCE)

    @property
    def gives_encoders_logits(self) -> bool:
        return not self._since(_B11669_SINCE)

    def fuses_indexer(self, geometry: Geometry, backend: str) -> bool:
        """One kernel sums an indexer's heads, so that their scores are never stored."""
        if geometry.name == "qwen4exp":  # a log of an early build shows room for them
            return self._since(_B11669_SINCE)
        since = _B11669_SINCE if backend == "vulkan" else _B10256_SINCE
        return self.release is None or self._since(since)

    def can_draft(self, geometry: Geometry) -> bool:
        is_later = geometry.name in _DRAFT_IN_B10256
        return geometry.kind.drafts or (is_later and self._since(_B10256_SINCE))

    def _since(self, release: tuple[int, ...]) -> bool:
        return self.release is not None and self.release >= release


ANY_BUILD = Build(None)  # of unknown age, as llama.cpp's own server is
