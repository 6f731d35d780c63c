"""The real client libraries, on the controller, using a gateway. None of them retries."""

import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import httpx

QUESTION = "What is the capital of France? Then tell me of its lighthouses."
_MESSAGES = [{"role": "user", "content": QUESTION}]
_TIMEOUT_SECONDS = 120

#: Makes one request, and returns the reply's pieces. It raises unless the reply was whole.
Ask = Callable[[], list]


@dataclass(frozen=True)
class Access:
    url: str
    key: str
    trust: ssl.SSLContext

    def session(self) -> httpx.Client:
        """It keeps its connection for as long as the gateway does."""
        return httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {self.key}"},
            verify=self.trust,
            timeout=_TIMEOUT_SECONDS,
            limits=httpx.Limits(keepalive_expiry=None),
        )


# Each library is imported late: they take seconds, and pytest imports this file for its doctests.
def openai_chat(access: Access, model: str) -> Ask:
    import openai

    client = openai.OpenAI(
        base_url=f"{access.url}/v1",
        api_key=access.key,
        max_retries=0,
        timeout=_TIMEOUT_SECONDS,
        http_client=openai.DefaultHttpxClient(verify=access.trust),
    )

    def ask() -> list[str]:
        # Without a temperature, this API uses 1 and not the model's own.
        stream = client.chat.completions.create(
            model=model, messages=_MESSAGES, temperature=0, stream=True
        )
        choices = [chunk.choices[0] for chunk in stream]
        assert choices[-1].finish_reason, "the stream was cut"
        return [choice.delta.content for choice in choices if choice.delta.content]

    return ask


def anthropic_chat(access: Access, model: str) -> Ask:
    """It sends its key as x-api-key, and the model after the messages."""
    import anthropic

    client = anthropic.Anthropic(
        base_url=access.url,
        api_key=access.key,
        max_retries=0,
        timeout=_TIMEOUT_SECONDS,
        http_client=anthropic.DefaultHttpxClient(verify=access.trust),
    )

    def ask() -> list[str]:
        events = [
            *client.messages.create(model=model, messages=_MESSAGES, max_tokens=16, stream=True)
        ]
        assert events[-1].type == "message_stop", "the stream was cut"
        return [event.delta.text for event in events if event.type == "content_block_delta"]

    return ask


def ollama_chat(access: Access, model: str) -> Ask:
    client = _ollama_client(access)

    def ask() -> list[str]:
        parts = [*client.chat(model, _MESSAGES, stream=True)]
        assert parts[-1].done, "the stream was cut"
        return [part.message.content for part in parts if part.message.content]

    return ask


def ollama_embed(access: Access, model: str) -> Ask:
    """Unlike the others, it opens a connection for each request."""
    client = _ollama_client(access, limits=httpx.Limits(max_keepalive_connections=0))
    return lambda: [*client.embed(model, QUESTION).embeddings[0]]


def _ollama_client(access: Access, **options: object):
    import ollama

    headers = {"Authorization": f"Bearer {access.key}"}
    return ollama.Client(
        access.url, headers=headers, verify=access.trust, timeout=_TIMEOUT_SECONDS, **options
    )


@dataclass(frozen=True)
class Outcome:
    client: str
    #: By time.monotonic().
    began: float
    error: str | None


@dataclass(frozen=True)
class Traffic:
    clients: frozenset[str]
    outcomes: list[Outcome] = field(default_factory=list)

    @property
    def failures(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.error]

    def wait_for_each(self) -> None:
        """Until every client has ended a request that it began after this call."""
        now = time.monotonic()
        while self.clients - {outcome.client for outcome in self.outcomes if outcome.began > now}:
            time.sleep(0.05)  # A request times out, so this ends.


@contextmanager
def steady_traffic(**clients: Ask) -> Iterator[Traffic]:
    """Each client asks again and again, from before the block until after it."""
    traffic, over = Traffic(frozenset(clients)), threading.Event()

    def keep_asking(name: str, ask: Ask) -> None:
        while not over.is_set():
            began, error = time.monotonic(), None
            try:
                ask()
            except Exception as raised:
                error = repr(raised)
            traffic.outcomes.append(Outcome(name, began, error))
            over.wait(began + 0.25 - time.monotonic())  # A quick one must not take a whole core.

    threads = [threading.Thread(target=keep_asking, args=client) for client in clients.items()]
    for thread in threads:
        thread.start()
    try:
        traffic.wait_for_each()
        yield traffic
        traffic.wait_for_each()
    finally:
        over.set()
        for thread in threads:
            thread.join()
