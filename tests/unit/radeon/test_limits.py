"""The planner's rules for each kind of AMD GPU. All are simulated."""

import pytest

from ollama_deploy.units import GIB
from tests.unit.deploy.builders import deployment
from tests.unit.radeon.hosts import R890M, host, xtx
from tests.unit.strix_halo.machines import refusal, tuned
from tests.unit.strix_halo.test_memory import factory_96, machine


@pytest.mark.parametrize(
    ("found", "backend", "batch"),
    [
        (host(xtx()), "vulkan", 512),
        (host(xtx()), "rocm", 2048),
        (host(R890M), "vulkan", 256),
        (host(R890M), "rocm", 512),
        (tuned(), "vulkan", 256),
        (tuned(), "rocm", 512),
    ],
)
def test_each_has_its_own_batch_for_a_dense_model(found, backend, batch):
    model = {"name": "qwen3:8b", "context": "32K"}

    assert deployment(found, models=[model], backend=backend).plan.models[0].batch == batch


def test_beside_a_carve_out_a_second_model_must_fit_the_free_ram():
    models = [{"name": name, "resident": True} for name in ("qwen3:32b", "qwen3-coder:30b")]

    assert "would unload a resident model" in refusal(factory_96(), models=models)
    assert deployment(tuned(), models=models).plan.fits


def test_no_weights_are_planned_for_the_ram_beside_a_carve_out():
    half_carved = machine(48, 23 * GIB, 46 * GIB)
    models = [{"name": "gpt-oss:120b", "offload": "layers"}]

    assert "does not fit" in refusal(half_carved, models=models)
    assert deployment(host(xtx()), models=models).plan.fits
