"""The core's side of one host's benchmark: it answers each question of the host with an order."""

import math
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from typing import Any

from ollama_deploy.bench.predictions import Predictor, predictor
from ollama_deploy.bench.results import HostFigures, ModelFigures, with_figures
from ollama_deploy.bench.schedule import FULL, QUICK, SHORT_PROMPT_TOKENS, Data, Schedule
from ollama_deploy.bench.subjects import pick
from ollama_deploy.deploy import load_timeout
from ollama_deploy.deploy.as_served import (
    ServedName,
    deployed_record,
    keep_alive_in_force,
    longest_load_seconds,
    served_choices,
)
from ollama_deploy.deploy.deployment import Deployment
from ollama_deploy.deploy.record import digest
from ollama_deploy.errors import DeployError
from ollama_deploy.inventory.settings import parse_settings
from ollama_deploy.models.description import Description
from ollama_deploy.sizing.engines import Engine
from ollama_deploy.sizing.request import ModelChoice
from ollama_deploy.survey import Survey
from ollama_deploy.tuning.plans import Replanner
from ollama_deploy.units import format_count

BUSY = (
    "Clients kept the server busy, so the benchmark gave way to them. Run it when the server is "
    "quiet."
)


class BenchSession:
    def __init__(
        self,
        survey: Data,
        variables: Data,
        described: Data,
        quick: bool,
        wanted: Sequence[str],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._survey, self._wanted, self._clock = Survey.model_validate(survey), wanted, clock
        self._effort = QUICK if quick else FULL
        self._settings = parse_settings({}, needs_models=False)
        self._described = [Description.model_validate(one) for one in described.get("models", ())]
        self._planned: Deployment | None = None
        with suppress(DeployError):  # What is deployed is measured, whatever the inventory says.
            self._settings = parse_settings(variables)
            if self._described:
                self._planned = Replanner(
                    self._survey, self._settings, self._described
                ).deployment()
        self._host = HostFigures()
        self._problems: list[str] = []
        self._lines: list[str] = []
        self._begun: list[tuple[ModelFigures, ModelChoice, ServedName, Schedule]] = []
        self._orders: Generator[Data, Data, None] | None = None

    def next_order(self, question: Data, *, is_stopped: bool = False) -> tuple[list[str], Data]:
        """With the lines to show first. An empty order has the host put its server back."""
        order: Data = {}
        try:
            if self._orders is None:
                self._orders = self._all_orders(question["found"])
                order = {} if is_stopped else next(self._orders)
            elif "found" in question:
                raise DeployError("The host restarted during the benchmark. Run it again.")
            else:
                order = self._orders.send(question["outcome"])
        except DeployError as error:
            self._problems.append(str(error))
        except StopIteration:
            is_stopped = False
        lines, self._lines = self._lines, []
        if is_stopped:
            self._problems.append("The benchmark was interrupted.")
            lines, order = [], {}
        if self._begun and not order:
            lines.append("putting the server back as it was")
        return lines, order

    def conclude(self, ending: Data) -> Data:
        """`ending` is the result of the host's job."""
        problems = [*self._problems, *ending.get("not_put_back", ())]
        problems += [ending["msg"]] if ending.get("failed") else []
        models = tuple(self._figures(*begun) for begun in self._begun)
        if not problems:
            problems = [f"{m.name} gave no usable sample." for m in models if not m.depths]
        return self._host.replace(models=models, problems=tuple(problems)).model_dump(mode="json")

    def _all_orders(self, found: Data) -> Generator[Data, Data, None]:
        self._found = found
        self._record = record = deployed_record(found)
        self._host = HostFigures(version=found["version"], backend=record.backend or "cpu")
        picked = pick([*served_choices(record, found)], self._wanted)
        self._problems += [one.loss for one in picked if not one.served]
        subjects = [(choice, served) for choice, served in picked if served]
        effort = self._effort
        seconds = min(effort.host_seconds, effort.model_seconds * len(subjects))
        if subjects:
            self._lines += _warning([one.spelling for _, one in subjects], found["loaded"], seconds)
        deadline = self._clock() + seconds
        for index, (choice, served) in enumerate(subjects):
            share = (deadline - self._clock()) / (len(subjects) - index)
            # What one model leaves goes to the next, and its overrun takes at most half.
            share = min(max(share, seconds / len(subjects) / 2), effort.model_seconds)
            yield from self._model_orders(choice, served, share)

    def _model_orders(
        self, choice: ModelChoice, served: ServedName, seconds: float
    ) -> Generator[Data, Data, None]:
        model, for_host = self._describe(choice, served)
        schedule = Schedule(
            model.context,
            model.parallel,
            served.size_bytes,
            self._effort,
            embedding=model.embedding,
        )
        self._begun.append((model, choice, served, schedule))
        orders, keep_alive = schedule.orders(seconds, self._clock), keep_alive_in_force(self._found)
        with suppress(StopIteration):
            order = next(orders)
            while True:
                self._lines.append(f"{model.name}: {_step(order)}")
                outcome = yield {**order, "model": for_host, "keep_alive_seconds": keep_alive}
                if outcome.get("is_busy") or "error" in outcome:
                    break
                order = orders.send(outcome)
            with suppress(StopIteration):
                orders.send(outcome)  # for the samples that came before
            if outcome.get("is_busy"):
                raise DeployError(BUSY)
            self._problems.append(f"{model.name} failed at {_step(order)}: {outcome['error']}")

    def _describe(self, choice: ModelChoice, served: ServedName) -> tuple[ModelFigures, Data]:
        """For the report, and for the host. The inventory's plan says more, if it still holds."""
        record, name = self._record, served.stored
        has_one_slot = Engine(ollama_version=self._found["version"]).one_slot_reason(served)
        load_seconds = math.ceil(longest_load_seconds(served, self._found))
        for_host: dict[str, Any] = {
            "serve_as": served.spelling,
            "stored_serve_as": name,
            "embedding": served.embedding,
            "on_gpu": bool(record.backend) and not choice.on_cpu,
            "blobs": {name: served.size_bytes},
            "warm_up": min(SHORT_PROMPT_TOKENS, choice.context // 2),
            "load_key": digest(choice, record.applied)[:16],
            "load_seconds": load_seconds + 2 * load_timeout.DEFAULT_SECONDS,  # to outlast Ollama
        }
        if self._planned and self._planned.record.choices == record.choices:
            index = record.choices.models.index(choice)
            for_host |= self._planned.models[index].model_dump(include={"load_key", "on_gpu"})
        model = ModelFigures(
            name=served.spelling,
            tag=choice.tag,
            embedding=served.embedding,
            device="gpu" if for_host["on_gpu"] else "cpu",
            context=choice.context,
            parallel=1 if has_one_slot else record.choices.parallel,
        )
        return model, for_host

    def _figures(
        self, model: ModelFigures, choice: ModelChoice, served: ServedName, schedule: Schedule
    ) -> ModelFigures:
        predict: Predictor | None = None
        if not model.embedding and any(point.counted for point in schedule.depths):
            try:
                known = self._survey, self._settings, self._record, choice, self._described
                predict = predictor(*known, slots=model.parallel)
            except DeployError as error:
                model = model.replace(notes=(f"No speed is predicted. {error}",))
        return with_figures(model, schedule, served.size_bytes, predict)


def _warning(names: Sequence[str], loaded: Sequence[str], seconds: float) -> list[str]:
    minutes = "about a minute" if seconds < 90 else f"up to {seconds / 60:.0f} minutes"
    ending = (
        f"What is loaded now may be pushed out, and is put back afterwards: {', '.join(loaded)}."
        if loaded
        else "Nothing is loaded now, and what it loads is unloaded afterwards."
    )
    return [
        f"Measuring {', '.join(names)}, for {minutes}.",
        "This will disturb clients: it unloads and reloads each model, which loses its cached "
        "prompts, and their requests may wait behind its own. None is cut.",
        ending,
    ]


def _step(order: Data) -> str:
    if order["kind"] == "load":
        return "a cold load" if order["from_disk"] else "a load"
    if order["kind"] == "depth":
        return f"a prompt of {order['prompt_tokens']} tokens"
    return format_count(order["clients"], "client")
