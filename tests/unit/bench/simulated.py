"""Simulated hardware that carries out a session's orders, on a clock of its own."""

from dataclasses import dataclass, field

from ollama_deploy.bench.results import HostFigures
from ollama_deploy.bench.session import BenchSession
from ollama_deploy.models.names import stored_name
from tests.unit.deploy import builders

ROUND_TRIP_SECONDS = 0.5
MADE_AT = "2027-01-02T12:00:00.123456789Z"


def served_name(name, tag, context, size_bytes=10**9, embedding=False, **changes):
    described = {
        **{"spelling": name, "parents": [stored_name(tag)], "weights": [], "family": "llama"},
        **{"parameters": {"num_ctx": context}, "capabilities": ["embedding"] * embedding},
        **{"size_bytes": size_bytes, "modified_at": MADE_AT, **changes},
    }
    return {stored_name(name): described}


def found_on(deployed, family="llama", **changes):
    """What the host first says, after a run of this deployment."""
    served = {}
    for m in deployed.plan.models:
        served |= served_name(
            m.serve_as, m.tag, m.context, m.weights_bytes, m.embedding, family=family
        )
    return {
        **{"record": deployed.record.model_dump(mode="json"), "version": "0.40.16"},
        "timers": {"OLLAMA_KEEP_ALIVE": "", "OLLAMA_LOAD_TIMEOUT": ""},
        **{"loaded": [], "last_passed": [], "speeds": {}, "weights": {}},
        **{"served": served, **changes},
    }


@dataclass
class Machine:
    prompt_speed: float = 2000
    speed: float = 100
    slots: int = 1
    load_seconds: float = 2
    # By the number of the request or the sample, from 0.
    reply_length: object = lambda number, asked: asked
    had_clients: object = lambda number: False
    mishap: object = lambda order: {}
    disk_share: float = 1
    now: float = 0
    requests: int = 0
    samples: int = 0
    orders: list = field(default_factory=list)
    lines: list = field(default_factory=list)

    def bench(self, found, *, quick=True, wanted=(), host=None, variables=None, stop_after=None):
        chosen = builders.settings(**variables) if variables else None
        described = [builders.description(m.name) for m in chosen.models] if chosen else []
        session = BenchSession(
            (host or builders.survey()).model_dump() | {"record": found["record"] or None},
            {f"ollama_{name}": value for name, value in (variables or {}).items()},
            {"models": [one.model_dump(mode="json") for one in described]},
            quick,
            wanted,
            lambda: self.now,
        )
        question = {"found": found}
        while True:
            lines, order = session.next_order(question, is_stopped=len(self.orders) == stop_after)
            self.lines += [(len(self.orders), line) for line in lines]
            if not order:
                return HostFigures.model_validate(session.conclude({}))
            self.orders.append(order)
            self.now += ROUND_TRIP_SECONDS
            mishap = self.mishap(order)
            samples = [] if mishap else [self._sample(order) for _ in range(order["repeats"])]
            question = {"outcome": {"samples": samples, **mishap}}

    def _sample(self, order):
        model = order["model"]
        if order["kind"] == "load":
            replies = [self._reply(model, 32, 4)]
            read = sum(model["blobs"].values()) * self.disk_share * order["from_disk"]
            sample = {"seconds": self.load_seconds, "made_room": False, "bytes_from_disk": read}
            self.now += replies[0]["seconds"]
        else:
            tokens = order["prompt_tokens"] * (order["texts"] if model["embedding"] else 1)
            clients = range(order["clients"])
            replies = [self._reply(model, tokens, order["reply_tokens"]) for _ in clients]
            turns = -(-len(replies) // self.slots)
            sample = {"seconds": turns * max(reply["seconds"] for reply in replies)}
        self.now += sample["seconds"]
        self.samples += 1
        return sample | {"replies": replies, "had_clients": self.had_clients(self.samples - 1)}

    def _reply(self, model, prompt_tokens, asked):
        # Attention doubles the cost of a token at a depth of 16K.
        reading = prompt_tokens * (1 + prompt_tokens / 32768) / self.prompt_speed
        if model["embedding"]:
            return {"seconds": reading, "prompt_eval_count": prompt_tokens}
        self.requests += 1
        if (tokens := self.reply_length(self.requests - 1, asked)) is None:  # cut off by Ollama
            return {"seconds": reading + 30 / self.speed, "first_token_seconds": reading}
        writing = (tokens - 1) / self.speed
        return {
            **{"seconds": reading + writing, "first_token_seconds": reading},
            **{"prompt_eval_count": prompt_tokens, "prompt_eval_duration": reading * 1e9},
            **{"eval_count": tokens, "eval_duration": writing * 1e9},
        }
