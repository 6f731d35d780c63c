"""Verification from outside, of the real gateway. The relay and its Ollama are simulated."""

import pytest

from ollama_deploy.gateway import outside
from ollama_deploy.gateway.roster import Roster
from tests.proxy.running_gateway import ADMIN_KEY, KEYS, RunningGateway
from tests.unit.gateway.test_outside import CHAT, HERE, STREAM, SimulatedFleet, member

ANSWERS = {
    "/relay/health": (200, {}),
    "/api/show": (200, {"model_info": {}}),
    "/api/ps": (200, {"models": []}),
    "/api/generate": (200, STREAM),
    "/api/copy": (400, {}),
}


@pytest.mark.parametrize("certified", ["gpu1", "another"])
def test_the_real_gateway_passes_only_if_it_reaches_its_host(tmp_path, monkeypatch, certified):
    if certified != "gpu1":
        monkeypatch.setattr(outside, "_SETTLE_SECONDS", 0)
    with RunningGateway() as gateway:
        bundle = gateway.authority.relay_credentials(certified).server_bundle
        port = SimulatedFleet(tmp_path, gateway).serve(lambda path, *_: ANSWERS[path], bundle)
        members = [member("gpu1", port, CHAT)]
        gateway.start(roster={"members": members})
        view = outside.verify_from_outside(
            Roster(name=HERE, port=gateway.port, authority="", members=members),
            trust=gateway.authority.certificate_path,
            key=KEYS["webui"],
            admin_key=ADMIN_KEY,
            gateway_host="gw",
            addresses={"gw": HERE},
            wants_reply=True,
        )
    if certified == "gpu1":
        assert (view.problems, view.notes) == ((), ())
        assert f"a streamed reply from {CHAT}" in view.checked
    else:
        [problem] = view.problems
        assert problem.startswith(f"{CHAT} does not reach Ollama on gpu1")
