"""What the probe does, and refrains from, on a simulated server with a GPU."""

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils import probe as probing
from ansible_collections.ollama_deploy.core.plugins.module_utils.api import ApiError
from ansible_collections.ollama_deploy.core.plugins.module_utils.jobs import Job

from ollama_deploy.verify.evidence import Evidence
from tests.unit.deploy.builders import deployment, settings
from tests.unit.strix_halo.machines import tuned
from tests.unit.verify.server_logs import FOUND_NO_GPU, found_gpu, llama_server

HUNG = "INFO: task llama-server:4242 blocked for more than 122 seconds."


class Host:
    """The API, its names, the service and the kernel's log in one."""

    pid = 7

    def __init__(self):
        self.start_line, self.hangs_on_load = found_gpu("Vulkan"), False
        self.api = self
        self.hung, self.loaded, self.loads, self.restarts = [], [], 0, 0

    def evidence(self, api):
        return {"pid": 7, "version": "0.40.16", "listeners": [], "environment": {}}

    def log(self, since=None):
        return llama_server().splitlines() if since else [self.start_line]

    def running(self, name):
        return self.loaded

    def refresh(self):
        pass

    def digests(self, name):
        return ["unchanged"]

    def load(self, model, keep_alive, timeout=30):
        self.loads += 1
        self.loaded = [{"name": model["serve_as"], "size": 1, "size_vram": 1}]
        if self.hangs_on_load:
            self.hung = [HUNG]
            raise ApiError("timed out waiting for llama-server to start")

    def call(self, path, request, timeout):
        return {"response": "Paris", "context": [1, 2]}

    def restart(self, route, api):
        self.restarts += 1
        self.start_line = found_gpu("Vulkan")
        return self


@pytest.fixture
def host(monkeypatch):
    host = Host()
    for name, stand_in in {
        "inspect_server": lambda route: host,
        "Api": lambda url: host,
        "Names": lambda api: host,
        "restart": host.restart,
        "hung_gpu_tasks": lambda: host.hung,
    }.items():
        monkeypatch.setattr(probing, name, stand_in)
    return host


def probe(may_restart=True):
    plan, job = deployment(tuned()).for_host(settings()), Job(check_mode=False)
    return Evidence(**probing.gather_evidence(job, plan, may_restart=may_restart))


def test_a_model_is_asked_both_questions_and_its_load_is_kept(host):
    [model] = probe().models

    assert len(model.replies) == 2
    assert "load_tensors: offloaded 31/31 layers to GPU" in model.log


def test_a_load_that_hangs_is_tried_once_in_this_run_and_never_in_the_next(host):
    host.hangs_on_load = True

    assert [probe().hung_tasks for _ in range(2)] == [(HUNG,), (HUNG,)]
    assert host.loads == 1


def test_a_server_that_started_before_its_driver_is_restarted(host):
    """ollama/ollama issue 7669."""
    host.start_line = FOUND_NO_GPU

    assert (probe(may_restart=False).models, host.loads) == ((), 0)
    assert (len(probe().models), host.restarts) == (1, 1)
