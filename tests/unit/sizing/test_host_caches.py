"""What the plan says of the caches that grow in RAM."""

import pytest

from ollama_deploy.report.plan import host_cache_lines
from ollama_deploy.sizing.plan import HostCaches
from ollama_deploy.units import GIB
from tests.unit.deploy.builders import deployment


@pytest.mark.parametrize(
    ("prompts_mib", "budget_bytes", "line"),
    [
        (1024, GIB, "Prompt caches and checkpoints may grow to 1.0 GiB of RAM."),
        (0, GIB, "Prompt caches are off, to save RAM. Checkpoints may grow to 1.0 GiB of RAM."),
        (0, 0, "Prompt caches and checkpoints are off, to save RAM."),
    ],
)
def test_a_cache_with_no_room_is_said_to_be_off(prompts_mib, budget_bytes, line):
    caches = HostCaches(prompt_cache_mib=prompts_mib, checkpoints=2, budget_bytes=budget_bytes)
    assert list(host_cache_lines(deployment().plan.replace(host_caches=caches))) == [line]
