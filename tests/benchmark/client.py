"""The serving case's clients. This file runs on a test host as it boots, and prints JSON.

It takes a model's name and a file of steps. The first step's pause begins when the server's API
first answers. A step's prompts are sent at once, each by its own client.
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from urllib.request import urlopen

URL = "http://127.0.0.1:11434"


def wait_for_server() -> None:
    while True:
        try:
            urlopen(f"{URL}/api/version").close()
        except OSError:
            time.sleep(0.02)
        else:
            return


def ask(model: str, tokens: int, prompt: str) -> dict[str, float]:
    options = {"num_predict": tokens, "temperature": 0}
    request = {"model": model, "prompt": prompt, "raw": True, "options": options}
    sent_at = time.monotonic()
    with urlopen(f"{URL}/api/generate", json.dumps(request).encode()) as stream:
        messages = [(time.monotonic(), json.loads(line)) for line in stream]
    ended_at, last = messages[-1]
    if not last.get("done"):
        sys.exit(f"The reply ended with {last}.")
    return {
        "sent_at": sent_at,
        "first_token_at": next(at for at, message in messages if message["response"]),
        "ended_at": ended_at,
        "prompt_tokens": last["prompt_eval_count"],
        "tokens": last["eval_count"],
    }


def take_step(model: str, pause_seconds: float, tokens: int, prompts: list[str]) -> list[dict]:
    time.sleep(pause_seconds)
    with ThreadPoolExecutor(len(prompts)) as clients:
        return list(clients.map(partial(ask, model, tokens), prompts))


if __name__ == "__main__":
    model, steps = sys.argv[1], json.loads(Path(sys.argv[2]).read_text())
    wait_for_server()
    print(json.dumps({name: take_step(model, **step) for name, step in steps.items()}))
