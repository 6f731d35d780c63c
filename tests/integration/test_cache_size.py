"""The predicted KV cache against the one that real Ollama allocates."""

import re

import pytest

from ollama_deploy.models.describe import describe_model
from ollama_deploy.models.request import ModelRequest
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.planner import plan
from ollama_deploy.sizing.request import PlanRequest
from ollama_deploy.units import GIB
from tests.integration.support import DROP_INS, TAG
from tests.lab.assets.releases import CURRENT_VERSION


@pytest.fixture(scope="module")
def stocked(module_lab):
    host = module_lab.start_host()
    host.install_ollama(module_lab.server.install_script_url)
    host.api("/api/pull", {"model": module_lab.server.model_name(TAG), "insecure": True})
    return host


@pytest.mark.parametrize(
    ("context", "slots", "cache_type"),
    [(2048, 1, "f16"), (1000, 3, "f16"), (8192, 4, "q8_0"), (3000, 2, "q4_0"), (6144, 1, "q8_0")],
)
def test_prediction_equals_the_log(
    module_lab, stocked, tmp_path, monkeypatch, context, slots, cache_type
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    request = PlanRequest(
        models=(ModelRequest(name=TAG, context=context),),
        parallel=slots,
        kv_cache_type=cache_type,
        ollama_version=CURRENT_VERSION,
    )
    description = describe_model(TAG, registry=module_lab.server.url)
    planned = plan(request, [description], Hardware(name="CPU", backend="cpu", ram_bytes=8 * GIB))
    lines = [f"Environment={name}={value}" for name, value in planned.environment.items()]
    stocked.write(f"{DROP_INS}/override.conf", "\n".join(["[Service]", *lines]))
    stocked.run("systemctl daemon-reload; systemctl reset-failed; systemctl restart ollama")
    stocked.wait_for_ollama()

    stocked.api("/api/generate", {"model": module_lab.server.model_name(TAG)})

    log = stocked.run("journalctl --sync; journalctl -u ollama").stdout
    allocated_mib = re.findall(r"KV buffer size = +([\d.]+) MiB", log)[-1]
    assert f"{planned.models[0].kv_cache_bytes / 2**20:.2f}" == allocated_mib
