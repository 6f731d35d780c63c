"""Put the core's questions to a model.

No request here names a keep-alive or a setting of the runner. One would undo an eviction that
another client's request is waiting for, and the other would load the model again.
"""

from __future__ import annotations

import re
from concurrent.futures import ThreadPoolExecutor

from .api import Api, ApiError
from .plain_requests import plainly
from .system import Facts, without_credentials

TOOL_CALL_TOKENS = 128
_STEADY = {"temperature": 0, "seed": 1}


def question_model(api: Api, model: Facts, capabilities: list[str]) -> Facts:
    if model["embedding"]:
        reply = embed(api, model, "Is it working?", model["load_seconds"])
        return {"vector": reply["vector"], "embedded_tokens": reply["prompt_eval_count"]}
    found: Facts = {"replies": [_ask(api, model, question) for question in model["questions"]]}
    if together := model["slot_questions"]:
        with ThreadPoolExecutor(len(together)) as pool:
            found["slot_replies"] = list(pool.map(lambda one: _ask(api, model, one), together))
    if "tools" in capabilities:
        found["tool_reply"] = _offer_tool(api, model, thinks="thinking" in capabilities)
    return found


def embed(api: Api, model: Facts, text: str, seconds: float, *, truncate: bool = True) -> Facts:
    request = {"model": model["serve_as"], "input": text, "truncate": truncate}
    reply = api.call("/api/embed", request, seconds)
    vector: list[float] = next(iter(reply.get("embeddings") or []), [])
    return {"vector": vector, "prompt_eval_count": reply.get("prompt_eval_count", 0)}


def is_answered(question: Facts, reply: Facts) -> bool:
    return bool(re.search(rf"(?i)\b{question['answer']}\b", reply.get("response", "")))


def _ask(api: Api, model: Facts, question: Facts) -> Facts:
    """Briefly at first, since a model that has answered may ramble on for minutes."""
    brief = generate(api, model, question, question["brief_tokens"])
    if (
        is_answered(question, brief)
        or brief.get("done_reason") != "length"
        or not question["decisive"]
    ):
        return brief
    # The second time the prompt is cached, and its timing means nothing.
    prompt_timing = {key: brief[key] for key in brief if key.startswith("prompt_eval")}
    return generate(api, model, question, question["max_tokens"]) | prompt_timing


def generate(
    api: Api, model: Facts, question: Facts, tokens: int, *, truncate: bool = True
) -> Facts:
    request = {"prompt": question["prompt"], "truncate": truncate, **_request(model, tokens)}
    reply = api.call("/api/generate", plainly(model, request), question["seconds"])
    reply.pop("context", None)  # every token id of the exchange
    # Ollama breaks off a reply that repeats one token 30 times, and then gives no counts.
    if reply.get("done") is False and reply.get("response") and tokens > 1:
        counted = generate(api, model, question, 1, truncate=truncate)
        reply["prompt_eval_count"] = counted.get("prompt_eval_count", 0)
    return reply


def _offer_tool(api: Api, model: Facts, *, thinks: bool) -> Facts:
    """A failure is part of the answer: Ollama reports a call that it cannot parse as an error."""
    limits = model["questions"][0]
    tokens = limits["max_tokens"] if thinks else TOOL_CALL_TOKENS
    try:
        request = plainly(model, model["tool_request"] | _request(model, tokens))
        reply = api.call("/api/chat", request, limits["seconds"])
    except ApiError as error:
        return {"error": without_credentials(str(error))}
    return dict(reply.get("message") or {})


def _request(model: Facts, tokens: int) -> Facts:
    options = _STEADY | {"num_predict": tokens}
    return {"model": model["serve_as"], "stream": False, "think": False, "options": options}
