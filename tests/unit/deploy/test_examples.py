"""What the example inventories, which `ollama-deploy init` copies, give on their machines."""

from pathlib import Path

import pytest
import yaml

from tests.unit.deploy.builders import deployment
from tests.unit.strix_halo.machines import BIG, tuned

EXAMPLES = Path(__file__).parents[3] / "inventories"


def example(name):
    variables = yaml.safe_load((EXAMPLES / name / "group_vars/ollama.yml").read_text())
    return {key.removeprefix("ollama_"): value for key, value in variables.items()}


@pytest.mark.parametrize(("name", "preload"), [("strix", True), ("rented", True), ("local", False)])
def test_a_model_is_preloaded_except_where_someone_may_need_the_memory(name, preload):
    (model,) = deployment(tuned(), **example(name)).models

    assert model.preload is preload


def test_preloading_costs_the_122b_model_nothing():
    (preloaded,) = deployment(tuned(), **example("strix")).models
    (plain,) = deployment(tuned(), **BIG).models

    differ = {key for key, value in preloaded if value != getattr(plain, key)}
    assert differ == {"preload", "resident"}
