"""Load a model afresh, ask it questions, and collect what the server logged. The core judges."""

import re
import time
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import takewhile

from . import processes
from .api import Api, ApiError
from .jobs import Job
from .names import Names, is_kept_loaded
from .server import Server, inspect_server, restart
from .system import FATAL, Facts, HostError, attempt, without_credentials

TELLING = re.compile(
    r"level=(WARN|ERROR)|inference compute|dropping integrated|Vulkan support|driver too old"
    r"|msg=load |starting llama-server|buffer size|llama_kv_cache|n_seq_max|n_ctx|offloaded"
    r'|overflowing|msg="(model weights|kv cache|compute graph|total memory)"|[Ee]rror'
    r"|failed to (initialize|allocate)|(alloc|Malloc|allocation) failed"
)
CONVERSION = re.compile(r'msg="([^"]*local compat[^"]*migration[^"]*)"')
UNLOAD_SECONDS = 120
BRIEF_TOKENS = 32
# Long enough that no model is unloaded while the others are still being checked.
HOLD = "2h"


def gather_evidence(job: Job, plan: Facts, *, may_restart: bool) -> Facts:
    """Loads nothing on a server that lacks its GPU, or whose driver has hung since the boot."""
    server, api, needs_gpu = inspect_server(plan["route"]), Api(plan["url"]), plan["needs_gpu"]
    evidence = server.evidence(api)
    if not (server.pid and evidence["version"]):
        return evidence
    start_log = start_lines(server) if needs_gpu else []
    is_hung = needs_gpu and bool(hung_gpu_tasks())
    if _found_no_gpu(start_log) and may_restart and not is_hung:
        job.will("restart Ollama, since it found no GPU and looks for one only as it starts")
        server = restart(plan["route"], api)
        evidence, start_log = server.evidence(api), start_lines(server)
    if not (is_hung or _found_no_gpu(start_log)):
        evidence |= Prober(Names(api), server, job).probe_all(plan)
    return evidence | {"start_log": start_log, "hung_tasks": hung_gpu_tasks() if needs_gpu else []}


def load(job: Job, api: Api, server: Server, model: Facts, keep_alive: float | str) -> None:
    """The API tells nothing of a load's progress, so that is read from the new runner."""
    before, total = set(processes.family(server.pid)), sum(model["blobs"].values())
    pool = ThreadPoolExecutor()
    loading = pool.submit(api.load, model, keep_alive, model["load_seconds"])
    pool.shutdown(wait=False)
    job.report(step := f"loading {model['serve_as']}")
    while not wait([loading], timeout=1).done:
        runners = set(processes.family(server.pid)) - before
        done = max(map(processes.bytes_loaded, runners), default=0)
        job.advance(step, min(done / total, 1) if total else 0, total)
    loading.result()


def preload(job: Job, plan: Facts) -> None:
    api, server = Api(plan["url"]), inspect_server(plan["route"])
    for model in (model for model in plan["models"] if model["preload"]):
        running = Names(api).running(model["stored_serve_as"]) if api.version() else []
        is_held = any(map(is_kept_loaded, running))
        if not is_held and job.will(f"load {model['serve_as']} and keep it loaded"):
            try:
                load(job, api, server, model, keep_alive=-1)
            except ApiError as error:
                raise HostError(preload_failure(model["serve_as"], str(error))) from error


def preload_failure(name: str, error: str) -> str:
    if "timed out" in error:
        return (
            f"{name} did not load in time: {error}. Raise OLLAMA_LOAD_TIMEOUT in "
            "ollama_environment, and check the speed of the store's disk."
        )
    return f"{name} could not be preloaded: {error}. Run playbooks/verify.yml to find the cause."


def _found_no_gpu(start_log: list[str]) -> bool:
    return any("inference compute" in line and "library=cpu" in line for line in start_log)


def telling_lines(log: list[str]) -> list[str]:
    telling = (line for line in log if TELLING.search(line) or FATAL.search(line))
    return [without_credentials(line)[:2000] for line in telling]


def start_lines(server: Server) -> list[str]:
    """What the server said of its GPUs, which it looks for once, before any request."""
    return telling_lines(list(takewhile(lambda line: "[GIN]" not in line, server.log())))


def hung_gpu_tasks() -> list[str]:
    """This boot's hung-task reports whose stack passes through AMD's driver."""
    journal = attempt("journalctl", "--dmesg", "--quiet", "--output=cat").stdout
    return hung_tasks_in(journal or attempt("dmesg").stdout)


def hung_tasks_in(kernel_log: str) -> list[str]:
    reports = re.findall(
        r"(INFO: task .* blocked .*for more than .*)((?:\n(?!.*(?:INFO: task|</TASK>)).*){0,60})",
        kernel_log,
    )
    return [head for head, stack in reports if re.search(r"\[(amdgpu|ttm|amdttm)\b", stack)]


@dataclass
class Prober:
    names: Names
    server: Server
    job: Job
    began: float = 0  # the latest load

    def probe_all(self, plan: Facts) -> Facts:
        probes = []
        # Resident models last, to see that they really stay loaded together.
        for model in sorted(plan["models"], key=lambda model: bool(model["resident"])):
            probes.append(self._probe(model))
            if "error" in probes[-1]:
                # A load that hung may be listed as running, and a keep-alive would try it again.
                return {"models": probes}
        still = [model for model in plan["models"] if self.names.running(model["stored_serve_as"])]
        for model in still:
            keep_alive = -1 if model["preload"] else plan["keep_alive_seconds"]
            self.names.api.load(model, keep_alive, model["load_seconds"])
        return {"models": probes, "still_loaded": [model["serve_as"] for model in still]}

    def _probe(self, model: Facts) -> Facts:
        found: Facts = {"serve_as": model["serve_as"]}
        self.began = time.time()
        try:
            found["load_seconds"] = self._load_afresh(model)
            if self._was_converted(model):  # Clients will get the converted copy, so try that.
                found["load_seconds"] = self._load_afresh(model)
            found["running"] = next(iter(self.names.running(model["stored_serve_as"])), None)
            self.job.report(f"asking {model['serve_as']}")
            if model["embedding"]:
                found["vector"] = self._embed(model)
            found["replies"] = [self._ask(model, question) for question in model["questions"]]
        except ApiError as error:
            found["error"] = without_credentials(str(error))
        return {**found, "log": telling_lines(self.server.log(self.began))}

    def _load_afresh(self, model: Facts) -> float:
        """Only a load logs its settings and its buffers. Returns how long it took."""
        deadline = time.monotonic() + UNLOAD_SECONDS
        while running := self.names.running(model["stored_serve_as"]):
            if time.monotonic() > deadline:
                raise ApiError(f"other requests kept it busy for {UNLOAD_SECONDS} s")
            self.names.unload(running[0])
            time.sleep(0.1)
        self.began = time.time()
        load(self.job, self.names.api, self.server, model, HOLD)
        return time.time() - self.began

    def _was_converted(self, model: Facts) -> bool:
        """From 0.40.2, a first load may start Ollama converting the file in the background."""
        before = self.names.digests(model["stored_serve_as"])
        deadline = time.monotonic() + model["load_seconds"]
        # The last step that was logged says that it is starting, has completed or has failed.
        while steps := CONVERSION.findall("\n".join(self.server.log(self.began))):
            self.job.report(f"waiting for Ollama to convert {model['serve_as']}")
            time.sleep(1)  # after the last step too, which is logged just before the name changes
            if "starting" not in steps[-1] or time.monotonic() > deadline:
                break
        self.names.refresh()
        return self.names.digests(model["stored_serve_as"]) != before

    def _embed(self, model: Facts) -> list[float]:
        request = {"model": model["serve_as"], "input": "Is it working?", "keep_alive": HOLD}
        reply = self.names.api.call("/api/embed", request, model["load_seconds"])
        return list(reply["embeddings"][0]) if reply.get("embeddings") else []

    def _ask(self, model: Facts, question: Facts) -> Facts:
        """Briefly at first, since a model that has answered may ramble on for minutes."""
        brief = self._generate(model, question, BRIEF_TOKENS)
        answered = re.search(rf"(?i)\b{question['answer']}\b", brief.get("response", ""))
        if answered or brief.get("done_reason") != "length":
            return brief
        # The second time the prompt is cached, and its timing means nothing.
        prompt_timing = {key: brief[key] for key in brief if key.startswith("prompt_eval")}
        return self._generate(model, question, question["max_tokens"]) | prompt_timing

    def _generate(self, model: Facts, question: Facts, tokens: int) -> Facts:
        request = {
            "model": model["serve_as"],
            "prompt": question["prompt"],
            "stream": False,
            "think": False,
            "keep_alive": HOLD,
            "options": {"temperature": 0, "seed": 1, "num_predict": tokens},
        }
        reply = self.names.api.call("/api/generate", request, question["seconds"])
        reply.pop("context", None)  # every token id of the exchange
        return reply
