"""What the playbook reports of simulated hosts, to which each test adds only what it is about."""

from ollama_deploy.clients.offer import read_offers
from ollama_deploy.models.names import stored_name
from ollama_deploy.ssh.fleet import HostOutcome

TOOLS = ("completion", "tools")


def model(name, context=65536, capabilities=TOOLS, tag=None, day=1, **more):
    return {
        "spelling": name,
        "size_bytes": 10**9,
        "modified_at": f"2026-01-{day:02}T00:00:00.123456789Z",
        "weights": [tag or f"source-of-{name}"],  # Here a file goes by the name of its tag.
        "parents": [],
        "family": "llama",
        "parameters": {"num_ctx": context},
        "capabilities": list(capabilities),
        **more,
    }


CODER, EMBEDDER = model("coder:fit"), model("embed:fit", 512, ["embedding"])


def outcome(*models, name="gpu", dropped=(), login=None, target=None, backend=None, **changes):
    """`models` are the plan's, and `dropped` are names that earlier plans left in the store."""
    choices = [
        {"name": tag, "tag": tag, "context": m["parameters"]["num_ctx"], "batch": 512}
        for m in models
        for tag in m["weights"]
    ]
    record = dict.fromkeys(("inputs", "applied", "version", "store", "store_mount_point"), "")
    record["choices"] = {"parallel": 1, "kv_cache_type": "f16", "models": choices}
    serving = {
        "record": record | {"backend": backend},
        "version": "0.40.16",
        "bind": {"address": "127.0.0.1", "port": 11434},
        "allow_from": [],
        "network": {},
        "timers": {"OLLAMA_KEEP_ALIVE": "5m", "OLLAMA_LOAD_TIMEOUT": ""},
        "served": {stored_name(m["spelling"]): m for m in (*dropped, *models)},
        "weights": {stored_name(*m["weights"]): m["weights"] for m in (*dropped, *models)},
        "last_passed": [],
        "speeds": {},
        "preloaded": [],
    }
    access = {"login": {"name": name, **(login or {})}, "inventories": ["/my hosts"]}
    results = {
        "access": {"msg": access | {"tunnel_target": target}},
        "served": {"serving": serving | changes},
    }
    return HostOutcome(name, results)


def offer(*models, **changes):
    return read_offers([outcome(*models, **changes)])[0]
