"""Time requests to a loaded model. The core turns the counts and durations into speeds.

Ollama's `prompt_eval_count` includes the tokens that came from its prompt cache, but their time is
not in `prompt_eval_duration`. So a prompt here shares no beginning with any other: it opens with a
random number, and goes raw, with no template or system text before it.

A name's own stop words and length are overridden, as they only cut a reply short. Its sampling
stays, penalties included: clients pay for it too, and a model that may loop flatters its drafts.

As in questions.py, no request names a keep-alive, so the model keeps the one that it has.
"""

from __future__ import annotations

import os
import random
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from .api import Api
from .store import Store
from .system import Facts

_FILLER = (
    "the of and to in is that for it as with was on be by at this have from or one had not but "
    "what all were when we there can an your which their said if do will each about how up out "
    "them then she many some so these would other into has more her two like him see time could "
    "no make than first been its who now people my made over did down only way find use may water"
)
_WORDS = _FILLER.split()  # each is one token in any real model's vocabulary
# Prose that has only begun: a model seldom ends it, and it is no easier to draft than real work.
ENDING = "\n\nA History of Bridges, in Forty Chapters\n\nChapter 1\n\nThe first bridges were"
_WARM_UP_WORDS, _WARM_UP_REPLY_TOKENS = 32, 4


@dataclass
class Stopwatch:
    """For one model. Call `warm_up` after each load. Threads may share it."""

    api: Api
    name: str
    timeout: float  # of the wait for a token
    _longest: tuple[int, int] = (1, 1)  # the words and tokens of the longest prompt so far

    def warm_up(self) -> Facts:
        """A runner's first request is slow. This one also shows how many tokens a word takes."""
        return self._generate(_WARM_UP_WORDS, _WARM_UP_REPLY_TOKENS, None, "")

    def generate(
        self, prompt_tokens: int, reply_tokens: int, seed: int | None = None, ending: str = ENDING
    ) -> Facts:
        """One streamed request, whose prompt is within a few percent of that length.

        A seed repeats the prompt and the sampling, so use each only once for each load.

        Returns `seconds`, `first_token_seconds` (None if nothing was said), `text` and the rest of
        Ollama's last line: `done_reason`, `prompt_eval_count`, `prompt_eval_duration`,
        `eval_count`, `eval_duration` and `load_duration`, in nanoseconds. The model may stop short
        of `reply_tokens`. Ollama sends no last line if it cuts off a model that repeats one token.
        """
        return self._generate(self._words_for(prompt_tokens), reply_tokens, seed, ending)

    def embed(self, tokens: int, texts: int = 1) -> Facts:
        """Returns `seconds`, and Ollama's `prompt_eval_count` for all the texts together."""
        words = self._words_for(tokens)
        inputs = [_text(words, None, "") for _ in range(texts)]
        request = {"model": self.name, "input": inputs}
        began = time.monotonic()
        reply = self.api.call("/api/embed", request, self.timeout)
        seconds = time.monotonic() - began
        self._learn(words, reply.get("prompt_eval_count", 0) // texts)
        return _figures(reply) | {"seconds": seconds}

    def _generate(self, words: int, reply_tokens: int, seed: int | None, ending: str) -> Facts:
        options = {"num_predict": reply_tokens, "stop": [], "seed": -1 if seed is None else seed}
        request = {"model": self.name, "prompt": _text(words, seed, ending), "raw": True}
        request |= {"think": False, "options": options}
        line: Facts = {}
        text, first_token_seconds, began = "", None, time.monotonic()
        for line in self.api.stream("/api/generate", request, self.timeout):
            text += line.get("thinking", "") + line.get("response", "")
            if text and first_token_seconds is None:
                first_token_seconds = time.monotonic() - began
        found = {"seconds": time.monotonic() - began, "first_token_seconds": first_token_seconds}
        self._learn(words, line.get("prompt_eval_count", 0))
        return _figures(line) | found | {"text": text}

    def _words_for(self, tokens: int) -> int:
        words, their_tokens = self._longest
        return max(1, tokens * words // their_tokens)

    def _learn(self, words: int, tokens: int) -> None:
        if tokens:
            self._longest = max(self._longest, (words, tokens))


def drop_from_page_cache(store: Store, digests: Iterable[str]) -> None:
    """Only these files, for a cold load. The kernel may refuse."""
    for digest in digests:
        with suppress(OSError), store.blob(digest).open("rb") as file:
            os.fdatasync(file)  # Pages that are still to be written cannot be dropped.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _text(words: int, seed: int | None, ending: str) -> str:
    """The number and the ending take the place of some words, at about four characters each."""
    chance = random.Random(seed)
    filler = chance.choices(_WORDS, k=max(0, words - 4 - len(ending) // 4))
    return " ".join([str(chance.randrange(1000, 10000)), *filler]) + ending


def _figures(line: Facts) -> Facts:
    return {key: line[key] for key in line if key.endswith(("_count", "_duration", "_reason"))}
