"""The gateway case: a run deploys a gateway and a relay, and Ollama is then swapped for a dummy."""

import json
import secrets
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import median, quantiles

from tests.benchmark.gateway_client import LARGE_BYTES, SIDES
from tests.benchmark.small import TAG
from tests.benchmark.tables import markdown
from tests.lab.host import Host
from tests.lab.lab import Lab

STREAMS = 200
_MODEL = "chat:latest"
_FOLDER = "/opt/clients"
_PEAK_KIB = """
pids=$(systemctl show --value --property=MainPID ollama-{role})
for pid in $pids $(pgrep --parent $pids); do awk '/VmHWM/ {{ print $2 }}' /proc/$pid/status; done
"""


def measure_gateway() -> Iterator[list[str]]:
    """The tables of docs/performance.md."""
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        host = lab.start_host()
        client = _deploy(lab, host)
        _simulate_ollama(host)

        def call(function: str, *arguments: int):
            asked = json.dumps([function, client, *arguments])
            return json.loads(host.run(f"python3 {_FOLDER}/gateway_client.py", stdin=asked).stdout)

        version = host.run("haproxy -v").stdout.split()[2]
        yield _latency_table(version, call("latencies"))

        rows = [["Streams at once", "Whole", "Gateway's peak, MiB", "Relay's peak, MiB"]]
        rows.append(["One", "", *_peaks(host)])
        for title, size in (("small requests", 0), ("400 KB requests", LARGE_BYTES)):
            whole = call("whole_streams", STREAMS, size)
            rows.append([f"{STREAMS}, of {title}", str(whole), *_peaks(host)])
        yield markdown(rows)


def _deploy(lab: Lab, host: Host) -> dict[str, str]:
    """With a slot for each stream, or the gateway would rightly queue them."""
    key, authority = secrets.token_hex(20), lab.directory / "authority"
    inventory = lab.inventory(
        host,
        ollama_models=[{"name": TAG, "context": 256, "serve_as": _MODEL}],
        ollama_parallel=STREAMS,
        ollama_gateway_host=host.name,
        ollama_gateway_keys={"benchmark": key},
        ollama_gateway_ca_dir=str(authority),
    )
    run = lab.start_playbook(inventory).wait()
    if run.rc != 0:
        raise SystemExit(run.output)
    trusted = (authority / "ca.pem").read_text()
    return {"address": host.address, "authority": trusted, "key": key, "model": _MODEL}


def _simulate_ollama(host: Host) -> None:
    for name in ("gateway_backend.py", "gateway_client.py"):
        host.write(f"{_FOLDER}/{name}", Path(__file__).with_name(name).read_text())
    host.run(f"systemctl stop ollama; systemd-run python3 {_FOLDER}/gateway_backend.py {STREAMS}")
    host.wait_for_ollama()


def _peaks(host: Host) -> list[str]:
    """The most that each proxy's master and worker have had resident, since they started."""
    found = (host.run(_PEAK_KIB.format(role=role)).stdout for role in ("gateway", "relay"))
    return [f"{sum(map(int, peaks.split())) / 1024:.0f}" for peaks in found]


def _latency_table(version: str, seconds: Mapping[str, Mapping[str, Sequence[float]]]) -> list[str]:
    rows = [[f"ms, median (p99), with HAProxy {version}", "Direct", "Through the gateway", "Added"]]
    for measure, by_side in seconds.items():
        direct, through = (_median_and_p99(by_side[side]) for side in SIDES)
        added = (through[0] - direct[0], through[1] - direct[1])
        rows.append([measure, *("{:.2f} ({:.2f})".format(*ms) for ms in (direct, through, added))])
    return markdown(rows)


def _median_and_p99(seconds: Sequence[float]) -> tuple[float, float]:
    """In milliseconds.

    >>> _median_and_p99(range(1, 200))
    (100000, 198000.0)
    """
    return median(seconds) * 1000, quantiles(seconds, n=100)[-1] * 1000
