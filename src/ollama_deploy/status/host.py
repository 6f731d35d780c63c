"""One host's status, from its survey and from its plan, if the inventory gave one."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from ollama_deploy.deploy.platform_choice import sign_of_gpu
from ollama_deploy.deploy.pruning import sees_every_name
from ollama_deploy.deploy.record import read_record
from ollama_deploy.errors import DeployError
from ollama_deploy.inventory.settings import parse_settings
from ollama_deploy.models.names import stored_name
from ollama_deploy.platforms import assess
from ollama_deploy.sizing.request import ModelChoice
from ollama_deploy.status.disk import disk_use
from ollama_deploy.status.reloads import find_reloads
from ollama_deploy.survey import Survey
from ollama_deploy.verify.evidence import Evidence
from ollama_deploy.verify.live import faults
from ollama_deploy.verify.logs import read_load

Data = Mapping[str, Any]

RECENT_SECONDS = 24 * 3600
RUN = "Run site.yml"


def host_status(survey: Data, variables: Data | None, planned: Data) -> Data:
    """`to_preview` is the plan, if only the host can tell what a run would change."""
    host = Survey.model_validate(survey)
    usage = host.usage
    plan = None if planned["refusal"] else planned
    served = {name: name for name in usage["served"] if name in (usage["names"] or ())}
    served |= {model["stored_serve_as"]: model["serve_as"] for model in _planned_models(plan)}
    health, problems = _health(host, usage, variables, plan)
    is_hung = host.server.pids and not host.server.version  # A preview would wait for it in vain.
    needs_preview = plan and not plan["is_in_place"] and host.record and not is_hung
    drift = [*_preparations(host, plan), *_departure(host, variables)] if plan else None
    why_unknown = planned["refusal"]
    if not host.record and plan:
        drift = ["deploy Ollama"]
    elif is_hung and plan:
        drift, why_unknown = None, "The server does not answer."
    status = {
        "health": health,
        "problems": problems,
        "version": host.server.version or host.installed_version,
        "route": host.server.route if host.installed_version else None,
        "models": list(_models(host, usage, served)),
        "drift": drift,
        "drift_unknown": why_unknown,
        "reloads": _reloads(host, usage, served) if usage["log_since"] else None,
        "reloads_since": usage["log_since"] and _iso(_window_start(usage)),
        "disk": _disk(host, usage, plan),
    }
    return {"status": status, "to_preview": plan if needs_preview else None}


def _planned_models(plan: Data | None) -> list[Data]:
    return list(plan["models"]) if plan else []


def _health(
    host: Survey, usage: Data, variables: Data | None, plan: Data | None
) -> tuple[str, list[str]]:
    if not host.record:
        return "not deployed", [f"ollama-deploy has deployed nothing here. {RUN}."]
    if not host.server.pids:
        return "stopped", [f"Ollama is not running. {RUN}, which starts it or says why it cannot."]
    if plan:
        problems = [*plan["problems"], *filter(None, [plan["platform"]["stop"]])]
    else:
        evidence = Evidence(**host.server.live) if host.server.live else None
        problems = [*faults(evidence), *_gpu_faults(host, variables)]
    problems += _lost_names(host, usage, plan)
    return "unhealthy" if problems else "healthy", problems


def _gpu_faults(host: Survey, variables: Data | None) -> Iterator[str]:
    """With no plan, the GPU is held to what was deployed. Its loss is one cause of no plan."""
    deployed = (host.record or {}).get("backend")
    try:
        settings = parse_settings(variables or {}, needs_models=False)
    except DeployError:
        settings = parse_settings({}, needs_models=False)
    undecided = "cpu" if settings.backend == "cpu" else "auto"  # A wish for another is only drift.
    try:
        platform = assess(host, settings.replace(backend=deployed or undecided))
        if platform.stop:
            yield platform.stop
        elif platform.kind == "cpu" and settings.backend != "cpu" and (sign := sign_of_gpu(host)):
            yield f"The GPU is gone: this host shows none, but {sign}."
    except DeployError as error:
        yield f"The GPU is gone, or cannot be used. {error}"
    for row in host.server.loaded if deployed else ():
        name, gpu_bytes = stored_name(row["name"]), row.get("size_vram", 0)
        if name not in host.usage["served"] or gpu_bytes >= row["size"]:
            continue
        choices = _choices_for(host, name)
        if not any(choice.on_cpu or (choice.offloaded and gpu_bytes) for choice in choices):
            yield f"{row['name']} was deployed on the GPU, and is not wholly there. {RUN}."


def _choices_for(host: Survey, served: str) -> list[ModelChoice]:
    """The record does not say what each choice is served as, but a name shares its tag's files."""
    record, names = read_record(host), host.usage["names"] or {}

    def files(name: str) -> set[str]:
        return {file for version in names.get(name, {}).get("files", ()) for file in version}

    choices = record.choices.models if record else ()
    return [choice for choice in choices if files(stored_name(choice.tag)) & files(served)]


def _lost_names(host: Survey, usage: Data, plan: Data | None) -> list[str]:
    """A name that was never served is only drift. One that clients had is a fault."""
    if (names := usage["names"]) is None:
        return []
    lost, record = set(usage["served"]) - names.keys(), read_record(host)
    if plan:
        lost &= {model["stored_serve_as"] for model in plan["models"]}
    elif record and len(usage["served"]) - len(lost) >= len(record.choices.models):
        return []  # They had been dropped from the plan.
    return [
        f"{name.rpartition('/')[2]} was served, and the server no longer has it. {RUN}."
        for name in sorted(lost)
    ]


def _preparations(host: Survey, plan: Data) -> Iterator[str]:
    """What a run would do before its transaction."""
    if plan["packages"]:
        yield f"install {', '.join(plan['packages'])}"
    if plan["platform"]["tasks"]:
        yield "prepare the GPU"
    if plan["platform"]["reboot"]:
        yield "reboot"
    if host.volume and not host.volume.mounted:
        yield "mount the volume"


def _departure(host: Survey, variables: Data | None) -> Iterator[str]:
    """A gateway that the inventory no longer names has no entry of its own to show this in."""
    if "relay" not in host.proxies:
        return
    wanted = parse_settings(variables or {}, needs_models=False).gateway_host
    if host.relay_gateway not in (None, wanted):
        yield f"leave the gateway on {host.relay_gateway}"
    if not wanted:
        yield "remove the relay"


def _models(host: Survey, usage: Data, served: Mapping[str, str]) -> Iterator[Data]:
    """The served names, then whatever else is loaded."""
    names = usage["names"] or {}
    loaded = {stored_name(row["name"]): row for row in host.server.loaded}
    loaded |= {name: loaded[name] | sizes for name, sizes in _split_sizes(host) if name in loaded}
    speeds = {stored_name(name): speed for name, speed in host.speeds.items()}
    for name in dict.fromkeys([*served, *loaded]):
        row, speed = loaded.get(name, {}), speeds.get(name, {})
        spelling = names[name]["spelling"] if name in names else served.get(name) or row["name"]
        if row or name in names or usage["names"] is None:
            yield {
                "name": spelling,
                "served": name in served and name in names,
                "loaded": bool(row),
                "size_bytes": row.get("size"),
                "gpu_bytes": row.get("size_vram"),
                "context": row.get("context_length"),
                "tokens_per_second": speed.get("tokens_per_second"),
                "measured_at": speed.get("measured_at"),
            }


def _split_sizes(host: Survey) -> Iterator[tuple[str, dict[str, int]]]:
    """`/api/ps` leaves out most of the weights that a split load has in RAM, so the log is used."""
    for found in Evidence.model_validate(host.server.live).loaded if host.server.live else ():
        if found.running and (load := read_load(found.log or ())).is_split and load.buffers:
            on_gpu = sum(buffer.size_bytes for buffer in load.buffers if buffer.on_gpu)
            yield stored_name(found.running.name), {"size": load.size_bytes(), "size_vram": on_gpu}


def _reloads(host: Survey, usage: Data, served: Mapping[str, str]) -> list[Data]:
    """Newest first. The log names only the weights, for which a served name is preferred."""
    by_weights = {
        version[0]: found["spelling"]
        for _, found in sorted((usage["names"] or {}).items(), key=lambda item: item[0] in served)
        for version in found["files"]
        if version
    }
    held = (host.server.live or {}).get("preloaded", ())
    files = (found["files"] for name, found in (usage["names"] or {}).items() if name in held)
    preloaded = {version[0] for versions in files for version in versions if version}
    reloads = find_reloads(usage["events"], usage["keep_alive"], usage["most_loaded"], preloaded)
    return [
        {
            "at": _iso(reload.at),
            "model": by_weights.get(reload.weights, reload.weights[:19]),
            "cause": reload.cause,
            "evicted_by": (rival := reload.evicted_by) and by_weights.get(rival, rival[:19]),
        }
        for reload in reversed(reloads)
        if reload.at >= _window_start(usage)
    ]


def _window_start(usage: Data) -> float:
    return float(max(usage["log_since"], usage["now"] - RECENT_SECONDS))


def _disk(host: Survey, usage: Data, plan: Data | None) -> Data:
    store, names = host.stores[usage["store"]], usage["names"]
    keys = ("stored_tag", "stored_serve_as")
    planned = [model[key] for model in _planned_models(plan) for key in keys]
    if not plan:  # What the last run put there stands in for it.
        planned = [name for name, found in (names or {}).items() if found["is_ours"]]
    sees_all = bool(host.server.version and sees_every_name(store, host.server.version))
    use = disk_use(store, usage["blob_sizes"], names, planned, sees_every_name=sees_all)
    return {"store": usage["store"], **use}


def _iso(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")
