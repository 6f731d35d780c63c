"""What verification asks a model."""

import re

from ollama_deploy.frozen import Frozen

# ROCm's fault on gfx1151 shows only once a prompt passes about 4,000 tokens.
LONG_PROMPT_TOKENS = 5000
SHORTEST_LONG_PROMPT_TOKENS = 1500
TOKENS_PER_LINE = 16  # on the high side, so that the prompt is never truncated
THINKING_TOKENS = 1024  # some models think whatever they are told
SLOWEST_TOKENS_PER_SECOND = 2
# Below these sizes a healthy model may miss the answer, so a miss is reported and not failed.
KNOWS_CAPITALS_PARAMETERS = 100e6
FINDS_CODES_PARAMETERS = 3e9
LONG_PROMPT = "long prompt"


class Question(Frozen):
    label: str
    prompt: str
    answer: str
    decisive: bool
    max_tokens: int
    seconds: int

    def is_answered_in(self, text: str) -> bool:
        return re.search(rf"\b{self.answer}\b", text, re.IGNORECASE) is not None

    def is_failed_by(self, text: str) -> bool:
        """A weak model is wrong, or silent after a long prompt. Only a broken one makes noise."""
        if self.decisive:
            return not self.is_answered_in(text)
        if not text:
            return self.label != LONG_PROMPT
        return not any(character.isalnum() for character in text)


def questions_for(context: int, parameters: int, *, on_gpu: bool) -> tuple[Question, ...]:
    max_tokens = min(THINKING_TOKENS, context // 2)

    def ask(label: str, prompt: str, tokens: int, answer: str, needed: float) -> Question:
        return Question(
            label=label,
            prompt=prompt,
            answer=answer,
            decisive=parameters >= needed,
            max_tokens=max_tokens,
            seconds=120 + (tokens + max_tokens) // SLOWEST_TOKENS_PER_SECOND,
        )

    capital = "What is the capital of France?"
    questions = [ask("known answer", capital, 0, "Paris", KNOWS_CAPITALS_PARAMETERS)]
    tokens = min(LONG_PROMPT_TOKENS * 5 // 4, context - max_tokens - 512)
    # The faults that this one finds are a GPU backend's, and a CPU would take minutes over it.
    if on_gpu and tokens >= SHORTEST_LONG_PROMPT_TOKENS:
        prompt = _haystack(tokens // TOKENS_PER_LINE, "The door code is marigold.")
        questions.append(ask(LONG_PROMPT, prompt, tokens, "marigold", FINDS_CODES_PARAMETERS))
    return tuple(questions)


def _haystack(lines: int, needle: str) -> str:
    goods = ("rope", "salt", "wool", "tea", "paper", "glass", "rice")
    log = [
        f"On day {day} the ship took on {goods[day % len(goods)]} and sailed."
        for day in range(lines)
    ]
    log.insert(lines // 4, needle)
    # The last line is for a base model, which continues a text and follows no instruction.
    ending = ["What is the door code? Reply with that one word.", "The door code is"]
    return "\n".join(["Read this log.", *log, *ending])
