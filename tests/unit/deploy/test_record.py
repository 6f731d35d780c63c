"""Hosts keep their plan while the digest of its inputs stays, so that digest must never drift."""

import pytest

from tests.unit.deploy.builders import deployment, survey
from tests.unit.strix_halo.machines import tuned

L40S = {"index": "0", "uuid": "GPU-1", "name": "NVIDIA L40S", "driver_version": "580.65.06"}
NVIDIA = survey(nvidia={"smi": {"cards": [L40S | {"memory.total": "46068"}]}})
CHAT = {"name": "qwen3:8b", "quant": ["q4_K_M", "q8_0"], "context": "16K", "serve_as": "chat"}
PINNED = {
    "models": [CHAT | {"preload": True}, {"name": "llama3.1:8b", "min_context": 8192}],
    **{"parallel": 2, "kv_cache_type": "q8_0", "priority": "speed", "version": "0.24.0"},
}
ROCM = {"backend": "rocm", "max_load": "60GiB", "allow_known_issues": True}


@pytest.mark.parametrize(
    ("host", "variables", "of_the_first_release"),
    [
        (survey(), {}, "6a619703d5abea5f"),
        (survey(), PINNED, "dd2b2f6d9fb846a2"),
        (tuned(), {}, "002ec45524bb6ee4"),
        (tuned(), ROCM, "113b7d2effc7b1d1"),
        (NVIDIA, {"spread": True}, "785079123f4a73c9"),
    ],
)
def test_the_digest_is_the_one_that_format_1_stored(host, variables, of_the_first_release):
    assert deployment(host, **variables).record.inputs.startswith(of_the_first_release)


def test_a_key_that_a_later_release_added_does_not_lose_the_record():
    record = deployment(version="0.20.7").record.model_dump(mode="json") | {"later": 1}
    assert deployment(survey(record=record)).installation.version == "0.20.7"


def test_a_record_has_the_newer_keys_only_where_they_matter():
    plain = deployment().record.model_dump()
    resident = deployment(NVIDIA, models=[CHAT | {"preload": True}]).record.model_dump()

    assert not {"backend", "max_loaded"} & {*plain, *plain["choices"]}
    assert (resident["backend"], resident["choices"]["max_loaded"]) == ("cuda", 2)
