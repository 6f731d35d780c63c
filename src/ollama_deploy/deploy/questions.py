"""What verification asks a model, and which replies fail it."""

import math
import re

from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory.values import VerifyDepth

# ROCm's fault on gfx1151 shows only once a prompt passes about 4,000 tokens.
LONG_PROMPT_TOKENS = 5000
SHORTEST_LONG_PROMPT_TOKENS = 1500
TOKENS_PER_LINE = 16  # on the high side, so that the prompt is never truncated
WORD_TOKENS, SENTENCE_TOKENS = 10, 32  # The longer replies also measure the speed.
THINKING_TOKENS = 1024  # some models think whatever they are told
SLOWEST_TOKENS_PER_SECOND = 2
# Below these sizes a healthy model may miss the answer, so a miss is reported and not failed.
KNOWS_CAPITALS_PARAMETERS = 100e6
FINDS_CODES_PARAMETERS = 3e9
LONG_PROMPT, SIMULTANEOUS, FILL = "long prompt", "simultaneous questions", "filled context"
FULL_SHARE = 0.95  # of the context, from which it counts as full
MOST_REPLY_SHARE = 0.035  # which leaves a prompt some play above FULL_SHARE
PLAY_TOKENS = 32  # by which a prompt may miss its aim
GOODS = ("rope", "salt", "wool", "tea", "paper", "glass", "rice")
# The last line is for a base model, which continues a text and follows no instruction.
_ASK_FOR_CODE = "What is the door code? Reply with that one word.\nThe door code is"
# Words that no model says of its own accord.
SLOT_WORDS = ("walrus", "saffron", "trombone", "glacier", "juniper", "pelican", "quartz", "turnip")
TOOL = "get_weather"
_CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOL_REQUEST = {
    "messages": [{"role": "user", "content": "What is the weather in Paris? Use the tool."}],
    "tools": [
        {
            "type": "function",
            "function": {"name": TOOL, "description": "Get a city's weather.", "parameters": _CITY},
        }
    ],
}


class Question(Frozen):
    label: str
    prompt: str
    answer: str
    decisive: bool  # whether a wrong answer fails verification
    brief_tokens: int  # for the first try
    max_tokens: int
    seconds: int

    def is_answered_in(self, text: str) -> bool:
        return re.search(rf"\b{self.answer}\b", text, re.IGNORECASE) is not None

    def is_failed_by(self, text: str) -> bool:
        """A small model may be wrong, or silent about a code, but it still writes words."""
        if self.decisive:
            return not self.is_answered_in(text)
        if not text:
            return self.label not in (LONG_PROMPT, SIMULTANEOUS, FILL)
        is_stuck = self.label == FILL and re.fullmatch(r"(.)\1{7,}", text) is not None
        return is_stuck or not any(character.isalnum() for character in text)


class Fill(Frozen):
    """A prompt that the host makes as long as it must be, by repeating the filler."""

    question: Question  # whose prompt has a place for {number} and one for {filler}
    # The same all along, so that a short piece shows how many tokens a long one takes.
    filler: str = " ".join(f"Then the ship took on {goods} and sailed." for goods in GOODS)
    least: int  # tokens, by the server's count
    aim: int
    reply_tokens: int  # which must end inside the context, or Ollama would drop its beginning


def full_tokens(context: int) -> int:
    return math.ceil(context * FULL_SHARE)


def fill_for(depth: VerifyDepth, context: int, parameters: int) -> Fill:
    """The word comes first, so that finding it takes the whole of the context."""
    prompt = f"Read log {{number}}.\nThe door code is lantern.\n{{filler}}\n{_ASK_FOR_CODE}"
    finds = parameters >= FINDS_CODES_PARAMETERS
    question = _question(FILL, prompt, "lantern", context, decisive=finds)
    wanted = depth if isinstance(depth, int) else context
    room = min(THINKING_TOKENS + PLAY_TOKENS, int(context * MOST_REPLY_SHARE))
    aim = min(wanted + PLAY_TOKENS, context - room)
    reply_tokens = context - aim - min(PLAY_TOKENS, room // 2)
    return Fill(
        question=question,
        least=min(wanted, full_tokens(context)),
        aim=aim,
        reply_tokens=max(min(question.max_tokens if finds else WORD_TOKENS, reply_tokens), 1),
    )


def questions_for(context: int, parameters: int, *, on_gpu: bool) -> tuple[Question, ...]:
    capital, knows = "What is the capital of France?", parameters >= KNOWS_CAPITALS_PARAMETERS
    questions = [_question("known answer", capital, "Paris", context, decisive=knows)]
    tokens = min(LONG_PROMPT_TOKENS * 5 // 4, context - questions[0].max_tokens - 512)
    # The faults that this one finds are a GPU backend's, and a CPU would take minutes over it.
    if on_gpu and tokens >= SHORTEST_LONG_PROMPT_TOKENS:
        prompt = _haystack(tokens // TOKENS_PER_LINE, "The door code is marigold.")
        finds = parameters >= FINDS_CODES_PARAMETERS
        questions.append(
            _question(LONG_PROMPT, prompt, "marigold", context, tokens, decisive=finds)
        )
    return tuple(questions)


def slot_questions_for(slots: int, context: int, parameters: int) -> tuple[Question, ...]:
    """To be asked at once. A runner that mixes up its slots gives one another's word."""
    finds = parameters >= FINDS_CODES_PARAMETERS
    return tuple(
        _question(
            SIMULTANEOUS, _haystack(0, f"The door code is {word}."), word, context, decisive=finds
        )
        for word in SLOT_WORDS[: slots if slots > 1 else 0]
    )


def _question(
    label: str, prompt: str, answer: str, context: int, prompt_tokens: int = 0, *, decisive: bool
) -> Question:
    max_tokens = min(THINKING_TOKENS, context // 2)
    return Question(
        label=label,
        prompt=prompt,
        answer=answer,
        decisive=decisive,
        brief_tokens=WORD_TOKENS if label == SIMULTANEOUS else SENTENCE_TOKENS,
        max_tokens=max_tokens,
        seconds=120 + (prompt_tokens + max_tokens) // SLOWEST_TOKENS_PER_SECOND,
    )


def _haystack(lines: int, needle: str) -> str:
    log = [
        f"On day {day} the ship took on {GOODS[day % len(GOODS)]} and sailed."
        for day in range(lines)
    ]
    log.insert(lines // 4, needle)
    return "\n".join(["Read this log.", *log, _ASK_FOR_CODE])
