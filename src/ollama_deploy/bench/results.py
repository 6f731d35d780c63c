"""From a model's samples to its figures. The fields are the keys of `bench --json`."""

import statistics
from collections.abc import Iterator, Sequence
from typing import Literal

from ollama_deploy.bench.predictions import Predictor
from ollama_deploy.bench.schedule import TEXTS, Data, Point, Schedule
from ollama_deploy.frozen import Frozen
from ollama_deploy.samples import FEWEST_TIMED_TOKENS, Samples, generation_speed, prompt_speed
from ollama_deploy.sizing.speed import Rate
from ollama_deploy.units import format_count

PageCache = Literal["cold", "warm", "mixed"]
# Of the files, the share that the runner fetched from storage. It may not need all that they hold.
_COLD_SHARE, _WARM_SHARE = 0.7, 0.1


class LoadFigures(Frozen):
    seconds: Samples
    page_cache: PageCache


class DepthFigures(Frozen):
    depth: int  # as it was aimed at
    prompt_tokens: int  # as Ollama counted them
    first_token_seconds: Samples | None  # of an embedding model, until its vector
    prompt_tokens_per_second: Samples | None
    tokens_per_second: Samples | None
    predicted_tokens_per_second: Rate | None


class ClientFigures(Frozen):
    clients: int
    total_tokens_per_second: Samples  # generated, or else embedded
    first_token_seconds: Samples | None  # for the client that waited longest
    texts_per_second: Samples | None


class ModelFigures(Frozen):
    name: str
    tag: str
    embedding: bool
    device: Literal["gpu", "cpu"]
    context: int
    parallel: int
    reply_tokens: int = 0
    load: LoadFigures | None = None
    depths: tuple[DepthFigures, ...] = ()
    clients: tuple[ClientFigures, ...] = ()
    depths_left_out: tuple[int, ...] = ()
    clients_left_out: tuple[int, ...] = ()
    spoiled_samples: int = 0
    notes: tuple[str, ...] = ()


class HostFigures(Frozen):
    version: str | None = None
    backend: str | None = None
    models: tuple[ModelFigures, ...] = ()
    problems: tuple[str, ...] = ()


def with_figures(
    model: ModelFigures, schedule: Schedule, size_bytes: int, predict: Predictor | None
) -> ModelFigures:
    points = (schedule.load, *schedule.depths, *schedule.clients)
    clients = (_clients(point, embedding=model.embedding) for point in schedule.clients)
    model = model.replace(
        reply_tokens=schedule.reply_tokens,
        load=_load(schedule.load, size_bytes),
        depths=tuple(_depth(p, predict, model.embedding) for p in schedule.depths if p.counted),
        clients=tuple(filter(None, clients)),
        depths_left_out=tuple(point.size for point in schedule.depths if not point.counted),
        clients_left_out=tuple(point.size for point in schedule.clients if not point.counted),
        spoiled_samples=sum(len(point.samples) - len(point.clean) for point in points),
    )
    return model.replace(notes=(*model.notes, *_notes(model, schedule.load, predict)))


def _load(point: Point, size_bytes: int) -> LoadFigures | None:
    samples = [sample for sample in point.clean if not sample["made_room"]] or point.clean
    if not (seconds := Samples.of(sample["seconds"] for sample in samples)):
        return None
    shares = [sample.get("bytes_from_disk", 0) / size_bytes for sample in samples]
    page_cache: PageCache = "mixed"
    if min(shares) >= _COLD_SHARE or max(shares) <= _WARM_SHARE:
        page_cache = "cold" if min(shares) >= _COLD_SHARE else "warm"
    return LoadFigures(seconds=seconds, page_cache=page_cache)


def _depth(point: Point, predict: Predictor | None, embedding: bool) -> DepthFigures:
    replies = [sample["replies"][0] for sample in point.counted]
    tokens = round(statistics.median(reply["prompt_eval_count"] for reply in replies))
    wait = "seconds" if embedding else "first_token_seconds"
    return DepthFigures(
        depth=point.size,
        prompt_tokens=tokens,
        first_token_seconds=Samples.of(reply[wait] for reply in replies),
        prompt_tokens_per_second=Samples.of(
            reply["prompt_eval_count"] / reply["seconds"] if embedding else prompt_speed(reply)
            for reply in replies
        ),
        tokens_per_second=Samples.of(map(generation_speed, replies)),
        predicted_tokens_per_second=predict(point.size).tokens_per_second if predict else None,
    )


def _clients(point: Point, *, embedding: bool) -> ClientFigures | None:
    """By the clock, from the first request to the last token, so prompts and queues count."""
    samples, count = point.counted, "prompt_eval_count" if embedding else "eval_count"
    totals = (sum(r.get(count, 0) for r in s["replies"]) / s["seconds"] for s in samples)
    if not (total := Samples.of(totals)):
        return None
    texts = (point.size * TEXTS / sample["seconds"] for sample in samples)
    return ClientFigures(
        clients=point.size,
        total_tokens_per_second=total,
        first_token_seconds=Samples.of(_longest_wait(sample["replies"]) for sample in samples),
        texts_per_second=Samples.of(texts) if embedding else None,
    )


def _longest_wait(replies: Sequence[Data]) -> float | None:
    waits = (reply.get("first_token_seconds", reply["seconds"]) for reply in replies)
    return max(filter(None, waits), default=None)


def _notes(model: ModelFigures, load: Point, predict: Predictor | None) -> Iterator[str]:
    if model.spoiled_samples:
        samples = format_count(model.spoiled_samples, "sample")
        yield f"Clients' requests overlapped {samples}, which the figures leave out."
    if load.clean and all(sample["made_room"] for sample in load.clean):
        yield "The load's time includes unloading another model."
    if not model.embedding and not all(row.tokens_per_second for row in model.depths):
        yield f"Where no speed is given, every reply ended before {FEWEST_TIMED_TOKENS} tokens."
    if predict and (caveat := predict(0).speed_caveat):
        yield f"On the prediction: {caveat}."
