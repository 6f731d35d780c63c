"""Fill a model's context with a text that is made here, and sized by the server's own count.

The text grows in steps. Each shows how many tokens a word takes and how long the next may need.
They share their beginning, so the server's cache spares most of the reading again.
"""

from __future__ import annotations

import math
import random
import re
import time
from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import dataclass, field
from itertools import cycle, islice

from . import processes
from .api import Api, ApiError
from .hangs import hung_gpu_tasks
from .live import PATIENT_SECONDS, end_hung_runners
from .loading import in_background
from .progress import Progress, duration
from .questions import embed, generate, is_answered
from .runners import RunnerProcess
from .server import Server
from .system import Facts, without_credentials

GROWTH = 4  # so that the earlier steps add only a third, for a model whose cache cannot go back
FIRST_STEP_TOKENS = 512
MOST_TOKENS_PER_WORD = 6  # of the filler, with a token for each byte
WATCH_SECONDS = 2
_FOUND_DEAD = "process no longer running"
_TOO_LONG = re.compile(r"exceeds (the|maximum) (available )?context")
# Only llama-server, from Ollama 0.30, tells how far it has read.
_READ_SO_FAR = re.compile(r"\bcached n_tokens = (\d+)")


@dataclass
class Filler:
    api: Api
    server: Server
    progress: Progress
    model: Facts
    fill: Facts
    take_turn: Callable[[Facts], RunnerProcess]  # lets clients go first, and has the model loaded
    found: Facts = field(default_factory=lambda: {"tokens": 0, "reached": 0})
    # A text that an earlier run left in the server's cache would not be computed at all.
    number: int = field(default_factory=lambda: random.randrange(10**5, 10**6))
    began: float = field(default_factory=time.time)
    spent_seconds: float = 0  # on its requests
    runner_pids: set[int] = field(default_factory=set)

    def run(self) -> None:
        """What `found` holds is true even if this raises."""
        fill, found = self.fill, self.found
        words, too_many, per_word = 0, math.inf, float(MOST_TOKENS_PER_WORD)
        if not self._step(0, 1, is_last=False):
            return
        frame = found["tokens"]  # the template, any system prompt, and the question
        is_last = False
        while found["tokens"] < fill["least"] or not is_last:
            before = found["tokens"]
            aim = frame + _next_step(before - frame, fill["aim"] - frame)
            is_last, is_short = aim == fill["aim"], before < fill["least"]
            more = int(min(max((aim - before) / per_word, is_short), (too_many - words) / 2))
            if is_short and not more:
                return
            if not self._step(words + more, 1 + more / words if words else 1, is_last=is_last):
                too_many, is_last = words + more, False
            elif more and found["tokens"] <= before:  # The template drops the prompt, or cuts it.
                return
            elif more:
                words += more
                per_word = (found["tokens"] - frame) / words
        if self._was_still_thinking():
            spare = (fill["question"]["max_tokens"] - fill["reply_tokens"]) / per_word
            shorter = max(words - math.ceil(spare), 0)
            found["second_reply"] = self._ask(shorter, fill["question"]["max_tokens"], 1)

    def _step(self, words: int, growth: float, *, is_last: bool) -> bool:
        """False if the server refuses the text as too long."""
        try:
            reply = self._ask(words, self.fill["reply_tokens"] if is_last else 1, growth)
        except ApiError as error:
            if not _TOO_LONG.search(str(error)):
                raise
            self.found["refusal"] = without_credentials(str(error))
            return False
        tokens = reply["prompt_eval_count"]
        self.found |= {"tokens": tokens, "reached": tokens, "seconds": self.spent_seconds}
        self.found |= {"vector": reply["vector"]} if self.model["embedding"] else {"reply": reply}
        return True

    def _was_still_thinking(self) -> bool:
        """A small context that is full leaves too little room for that."""
        question, reply = self.fill["question"], self.found.get("reply", {})
        return (
            question["decisive"]
            and self.fill["reply_tokens"] < question["max_tokens"]
            and reply.get("done_reason") == "length"
            and bool(reply.get("thinking") or "<think>" in reply["response"])
            and not is_answered(question, reply)
        )

    def _ask(self, words: int, reply_tokens: int, growth: float) -> Facts:
        question, filler = self.fill["question"], islice(cycle(self.fill["filler"].split()), words)
        text = question["prompt"].format(number=self.number, filler=" ".join(filler))
        # Attention makes the time grow with the square of the length, at worst.
        seconds = question["seconds"] + 2 * self.spent_seconds * growth**2

        def request() -> Facts:
            if self.model["embedding"]:
                return embed(self.api, self.model, text, seconds, truncate=False)
            asked = question | {"prompt": text, "seconds": seconds}
            return generate(self.api, self.model, asked, reply_tokens, truncate=False)

        runner, began = self.take_turn(self.model), time.monotonic()
        self.runner_pids.add(runner.pid)
        self._require_no_crash()
        reply = self._watch(runner, request)
        self._require_no_crash()
        self.spent_seconds += time.monotonic() - began
        if not reply.get("prompt_eval_count"):
            raise ApiError("the server broke off its reply")
        return reply

    def _require_no_crash(self) -> None:
        """Ollama replaces a runner that dies between two steps, and tells only its log."""
        has_gone = not all(map(processes.is_running, self.runner_pids))
        if has_gone and any(_FOUND_DEAD in line for line in self.server.read_log(self.began)):
            raise ApiError("its runner died")

    def _watch(self, runner: RunnerProcess, request: Callable[[], Facts]) -> Facts:
        began = worked_at = time.time()
        used, asking = processes.cpu_seconds(runner.pid), in_background(request)
        self._report(0)
        while not wait([asking], timeout=WATCH_SECONDS).done:
            self._read_progress(began)
            self._report(time.time() - began)
            if (now_used := processes.cpu_seconds(runner.pid)) > used + 0.05:
                used, worked_at = now_used, time.time()
            elif time.time() - worked_at > PATIENT_SECONDS and processes.is_running(runner.pid):
                end_hung_runners({"loaded": [{"state": "hung", "pid": runner.pid}]})
                raise ApiError(f"its runner did no work for {PATIENT_SECONDS} s")
            elif self.model["on_gpu"] and hung_gpu_tasks():
                raise ApiError("the GPU's driver hung")
        if asking.exception():
            self._read_progress(began, sync=True)
        return asking.result()

    def _read_progress(self, since: float, sync: bool = False) -> None:
        log = "\n".join(self.server.read_log(since, sync=sync))
        read = max(map(int, _READ_SO_FAR.findall(log)), default=0)
        self.found["reached"] = min(max(self.found["reached"], read), self.fill["aim"])

    def _report(self, seconds: float) -> None:
        self.progress.report(
            f"filling the context of {self.model['serve_as']}: past {self.found['reached']:,} of "
            f"{self.fill['aim']:,} tokens, {duration(self.spent_seconds + seconds)} so far"
        )


def _next_step(done: int, whole: int) -> int:
    """The least of whole, whole / 4, whole / 16 and so on that is well beyond what is done."""
    while whole > FIRST_STEP_TOKENS and whole // GROWTH > 2 * done:
        whole //= GROWTH
    return whole
