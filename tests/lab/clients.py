"""People who are using a test host's Ollama: each streams one reply after another."""

import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tests.lab.host import Host

_FOLDER = "/run/lab-clients"
_ENDLESS = "".join(f"On day {day} the ship sailed on. " for day in range(1, 6)) + "On day"
_PROGRAM = """
import http.client, json, os, sys, time
folder, name, request, keeps_open = sys.argv[1:]
link = http.client.HTTPConnection("127.0.0.1", 11434, timeout=600)
while not os.path.exists(f"{folder}/stop"):
    outcome = "refused"
    try:
        link.request("POST", "/api/generate", request)
        for line in link.getresponse():
            message = json.loads(line)
            if "error" not in message:
                ending = message.get("done_reason")
                outcome = {"length": "whole", "stop": "short"}.get(ending, "cut")
                open(f"{folder}/{name}.began", "w").close()
    except (OSError, ValueError, http.client.HTTPException):
        link.close()
    print(outcome, file=open(f"{folder}/outcomes", "a"), flush=True)
    if keeps_open != "True":
        link.close()
    if outcome != "whole":
        time.sleep(0.2)
"""


@dataclass(frozen=True)
class Clients:
    host: Host

    def outcomes(self) -> list[str]:
        """For each request: `whole`, `cut` after its first token, or `refused` before it.

        One that the model ended by itself is `short`, and has tested little.
        """
        return self.host.read(f"{_FOLDER}/outcomes").split()


@contextmanager
def streaming_clients(
    host: Host, model: str, tokens: int = 60, **options: int
) -> Iterator[Clients]:
    """Two, with no pause. One keeps its connection open between requests, and one does not."""
    options = {"num_predict": tokens, "temperature": 0, **options}
    request = json.dumps({"model": model, "prompt": _ENDLESS, "raw": True, "options": options})
    host.run(f"rm -rf {_FOLDER}; mkdir {_FOLDER}; touch {_FOLDER}/outcomes")
    host.write(f"{_FOLDER}/client.py", _PROGRAM)
    for name, keeps_open in (("first", True), ("second", False)):
        command = ["python3", f"{_FOLDER}/client.py", _FOLDER, name, request, str(keeps_open)]
        host.run(f"systemd-run --collect --unit=client-{name} {shlex.join(command)}")
    host.wait_until(f"[ -e {_FOLDER}/first.began -a -e {_FOLDER}/second.began ]", seconds=180)
    try:
        yield Clients(host)
    finally:
        host.run(f"touch {_FOLDER}/stop")
        host.wait_until("! systemctl is-active client-first client-second", seconds=180)
