"""The serving case: one host is a default install, and then the server that we deploy."""

import json
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path

from ollama_deploy.verify.logs import read_load
from tests.benchmark.serving_table import DEFAULT, PLAIN, PRELOADED, Turn
from tests.benchmark.workload import BOOTS, KEEP_ALIVE_SECONDS, STEPS, Reply, Step
from tests.lab.commands import podman
from tests.lab.host import Host
from tests.lab.lab import Lab

_BLOBS = "/usr/share/ollama/.ollama/models/blobs"
_FOLDER = "/opt/clients"
# Our drop-in keeps a value that was set by hand, so this one holds for every side.
_KEEP_ALIVE = f"[Service]\nEnvironment=OLLAMA_KEEP_ALIVE={KEEP_ALIVE_SECONDS}s\n"
# Started by the boot itself, the clients see the moment at which the API comes up.
_CLIENTS_UNIT = """[Service]
Type=oneshot
ExecStart=/usr/bin/python3 {folder}/client.py {model} {folder}/steps.json
StandardOutput=truncate:{folder}/output
[Install]
WantedBy=multi-user.target
"""
# One match for each load: the runner's request before 0.30, and llama-server's report since.
_THREADS = re.compile(r"(?:Operation:commit .*NumThreads:|system_info: n_threads = )(\d+)")


def measure_serving(model: str) -> Iterator[Turn]:
    """One round, on a new host."""
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        host, pulled = lab.start_host(), lab.server.model_name(model)
        host.write("/etc/systemd/system/ollama.service.d/keep-alive.conf", _KEEP_ALIVE)
        host.write(f"{_FOLDER}/client.py", Path(__file__).with_name("client.py").read_text())
        host.install_ollama(lab.server.install_script_url)
        host.api("/api/pull", {"model": pulled, "insecure": True})
        yield _take_turn(host, DEFAULT, pulled)

        # The plan would keep a file that it finds. Without it, it chooses as on a bare host.
        host.run(f"ollama rm {pulled}")
        for side, entry in ((PLAIN, model), (PRELOADED, {"name": model, "preload": True})):
            run = lab.start_playbook(lab.inventory(host, ollama_models=[entry])).wait()
            if run.rc != 0:
                raise SystemExit(run.output)
            yield _take_turn(host, side, f"{model}-fit")


def _take_turn(host: Host, side: str, model: str) -> Turn:
    unit = _CLIENTS_UNIT.format(folder=_FOLDER, model=model)
    host.write("/etc/systemd/system/clients.service", unit)
    host.run("systemctl enable clients")
    replies = {name: seen for steps in BOOTS for name, seen in _boot(host, steps).items()}
    for name, step in STEPS.items():
        print(f"{side}: {name}: {step.figure(replies[name]):.2f}", file=sys.stderr)

    invocation = "$(systemctl show --value --property=InvocationID ollama)"
    log = host.run(f"journalctl --output=cat _SYSTEMD_INVOCATION_ID={invocation}").stdout
    threads = _THREADS.findall(log)
    if f"OLLAMA_KEEP_ALIVE:{KEEP_ALIVE_SECONDS}s" not in log:
        raise SystemExit(f"{side}: the keep-alive is not the {KEEP_ALIVE_SECONDS} s of the others.")
    if len(threads) not in ((2,) if side == DEFAULT else (1, 2)):
        raise SystemExit(
            f"{side}: the model was loaded {len(threads)} times, and not just after the boot and "
            "after idling. Run this again on a quieter machine."
        )
    quant = host.api("/api/show", {"model": model})["details"]["quantization_level"]
    slots = read_load(log.splitlines()).slots
    return Turn(side, f"{quant}, {slots} slot{'s' * (slots != 1)}", int(threads[-1]), replies)


def _boot(host: Host, steps: Mapping[str, Step]) -> dict[str, list[Reply]]:
    host.write(f"{_FOLDER}/steps.json", json.dumps({n: asdict(step) for n, step in steps.items()}))
    # A container's reboot keeps the page cache, and a machine's does not. A mapped or unwritten
    # page cannot be dropped.
    host.run(
        "systemctl stop 'ollama*.service'\n"
        f"for blob in {_BLOBS}/*; do sync $blob; dd if=$blob iflag=nocache count=0; done"
    )
    podman("restart", host.container)
    # The boot is over when the clients are. Asking for that again and again would take CPU.
    host.wait_until("systemctl is-system-running --wait | grep -qE 'running|degraded'", seconds=300)
    output = host.read(f"{_FOLDER}/output")
    if not output.startswith("{"):
        raise SystemExit(f"The clients failed:\n{output}")
    return {name: [Reply(**reply) for reply in seen] for name, seen in json.loads(output).items()}
