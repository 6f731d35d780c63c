"""A fleet's status: tables of its hosts, models and disks, then what needs a sentence."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from ollama_deploy.report.plain import table, wrap
from ollama_deploy.units import format_bytes, format_count, format_tokens

Entry = Mapping[str, Any]

_CAUSES = {
    "num_ctx": "a request asked for another num_ctx",
    "keep_alive": "its keep-alive ran out",
    "evicted": "evicted by {}",
    "crash": "its runner crashed",
    "failed_load": "the load before failed",
    "restart": "the server restarted",
    "unknown": "cause unknown",
}
_DISK = ("planned", "own", "dropped", "stranded", "other", "free")


def status_lines(hosts: Sequence[Entry], width: int, gateways: Sequence[Entry] = ()) -> list[str]:
    """No word is broken, however narrow the terminal."""
    summary = [("Host", "Ollama", "Health", "Loaded", "Drift", "Reloads"), *map(_host_row, hosts)]
    models: list[tuple[str, ...]] = [
        ("Model", "Loaded on", "Size", "Context", "Tokens/s", "Measured")
    ]
    for host in (host for host in hosts if host["models"]):
        models += [(host["name"], "", "", "", "", ""), *map(_model_row, host["models"])]
    disks = [("Disk", *map(str.capitalize, _DISK))]
    disks += [
        (host["name"], *(_size(disk[f"{kind}_bytes"]) for kind in _DISK))
        for host in hosts
        if (disk := host["disk"]) and disk["total_bytes"]
    ]
    parts = [table(rows, width) for rows in (summary, models, disks) if len(rows) > 1]
    for host in hosts:
        if details := [line for text in _details(host) for line in _paragraph(text, width)]:
            parts.append([host["name"], *details])
    parts += [part for gateway in gateways for part in _gateway_parts(gateway, width) if part]
    return [line for part in parts for line in ("", *part)][1:]


def _gateway_parts(gateway: Entry, width: int) -> Iterator[list[str]]:
    facts = [f"At {gateway['url']}"] if gateway["url"] else []
    if expires := gateway["certificate_expires"]:
        facts.append(f"Certificate: until {expires[:10]}")
    facts += [f"{k.title()}: {', '.join(gateway[k])}" for k in ("clients", "admins") if gateway[k]]
    states: dict[str, list[str]] = {}
    for host in gateway["hosts"] if gateway["running"] else ():
        states.setdefault(host["state"], []).append(host["name"])
    facts += [f"{state.capitalize()}: {', '.join(names)}" for state, names in states.items()]
    lines = [line for text in (*facts, *_findings(gateway)) for line in _paragraph(text, width)]
    yield [f"Gateway on {gateway['name']}: {gateway['health']}", *lines]
    rows: list[tuple[str, ...]] = [("Served name", "Context", "Slots", "Busy", "Queue", "Hosts")]
    rows += [
        (
            model["name"],
            format_tokens(model["context"]),
            *("-" if model[key] is None else str(model[key]) for key in ("slots", "busy", "queue")),
            ", ".join(model["hosts"]),
        )
        for model in gateway["models"]
    ]
    yield table(rows, width) if gateway["models"] else []


def _host_row(host: Entry) -> tuple[str, ...]:
    drift, reloads, models = (
        host["drift"],
        host["reloads"],
        [m for m in host["models"] if m["served"]],
    )
    return (
        host["name"],
        host["version"] or "-",
        host["health"],
        f"{sum(model['loaded'] for model in models)} of {len(models)}" if models else "-",
        "unknown" if drift is None else format_count(len(drift), "change") if drift else "none",
        "-" if reloads is None else f"{len(reloads)} in {_age(host['reloads_since'])}",
    )


def _model_row(model: Entry) -> tuple[str, ...]:
    speed, measured_at = model["tokens_per_second"], model["measured_at"]
    return (
        f"  {model['name']}{' (not planned)' * (model['loaded'] and not model['served'])}",
        _place(model["gpu_bytes"] or 0, model["size_bytes"]) if model["loaded"] else "-",
        _size(model["size_bytes"]),
        format_tokens(model["context"]) if model["context"] else "-",
        f"{speed:.1f}" if speed else "-",
        _local(measured_at, "%Y-%m-%d") if measured_at else "-",
    )


def _place(gpu_bytes: int, size_bytes: int) -> str:
    """
    >>> _place(0, 1000), _place(999, 1000), _place(1000, 1000)
    ('CPU', '99% GPU', 'GPU')
    """
    if not gpu_bytes:
        return "CPU"
    return "GPU" if gpu_bytes >= size_bytes else f"{gpu_bytes * 100 // size_bytes}% GPU"


def _findings(entry: Entry) -> Iterator[str]:
    yield from (f"Problem: {problem}" for problem in entry["problems"])
    yield from (f"A run would {action}" for action in entry["drift"] or ())


def _details(host: Entry) -> Iterator[str]:
    yield from _findings(host)
    if host["drift_unknown"]:
        yield f"Drift is unknown: {host['drift_unknown']}"
    reloads = host["reloads"] or ()
    kinds = [(reload["model"], reload["cause"], reload["evicted_by"]) for reload in reloads]
    for kind, count in Counter(kinds).items():
        model, cause, rival = kind
        at = _local(reloads[kinds.index(kind)]["at"], "%b %d %H:%M")
        when = f"on {at}" if count == 1 else f"{count} times, last on {at}"
        why = _CAUSES[cause].format(rival and _in_words(rival, host))
        yield f"Reloaded {_in_words(model, host)} {when}: {why}"


def _in_words(model: str, host: Entry) -> str:
    """The log has only a digest, which stays if no name has those weights, or none can be read."""
    if not model.startswith("sha256:"):
        return model
    is_gone = host["health"] == "healthy"
    fate = "has since been removed or replaced" if is_gone else "Ollama does not list now"
    return f"a model that {fate} (weights {model})"


def _age(iso_time: str) -> str:
    minutes = max(round((time.time() - datetime.fromisoformat(iso_time).timestamp()) / 60), 1)
    return f"{minutes} min" if minutes < 120 else f"{round(minutes / 60)} h"


def _size(size_bytes: int | None) -> str:
    return "-" if size_bytes is None else format_bytes(size_bytes)


def _local(iso_time: str, form: str) -> str:
    return datetime.fromisoformat(iso_time).astimezone().strftime(form)


def _paragraph(text: str, width: int) -> Iterator[str]:
    for number, line in enumerate(text.splitlines()):
        yield from wrap(f"{'    ' if number else '  '}{line}", width, "    ")
