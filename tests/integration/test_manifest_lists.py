"""A tag that is published as a manifest list, with other weights for releases before 0.40."""

from ollama_deploy.models.manifest import LISTS_SINCE
from ollama_deploy.versions import parse_version
from tests.integration.support import answer, deploy, weights_file

LISTED = "listed:135m"  # in a repository of its own, so that the plan finds no other quant
LLAMACPP, GGML, PLAIN = (f"smol:135m-instruct-{quant}" for quant in ("q8_0", "fp16", "q4_K_M"))


def test_the_weights_that_are_planned_are_those_that_the_release_pulls(lab, host):
    lab.server.registry.publish_list(LISTED, {"ggml": GGML, "llamacpp": LLAMACPP}, plain=PLAIN)
    models = [{"name": LISTED, "context": 2048}]

    first = deploy(lab, host, ollama_models=models)

    assert first.rc == 0, first.failures
    assert "Paris" in answer(host, f"{LISTED}-fit")
    reads_lists = parse_version(host.api("/api/version")["version"]) >= LISTS_SINCE
    stored = [tag for tag in (LLAMACPP, GGML, PLAIN) if host.exists(weights_file(lab, tag))]
    assert stored == [LLAMACPP if reads_lists else PLAIN]

    again = deploy(lab, host, ollama_models=models)
    assert (again.rc, again.changed) == (0, 0)
    assert "has moved" not in again.output
