"""From a host's facts to the names, limits and address that it offers."""

import shlex

import pytest

from ollama_deploy.clients.offer import read_offers
from ollama_deploy.errors import BadInputError
from ollama_deploy.models.names import stored_name
from tests.unit.clients.hosts import CODER, EMBEDDER, model, offer, outcome

NAME = stored_name("coder:fit")


def names(found):
    return [offered.name for offered in found.models]


def test_names_that_earlier_plans_served_are_left_out():
    dropped = [
        model("other:fit", day=9),
        model("small:fit", 4096, tag="source-of-coder:fit", day=9),
    ]
    assert names(offer(EMBEDDER, CODER, dropped=dropped)) == ["embed:fit", "coder:fit"]


@pytest.mark.parametrize(
    ("day_of_old_name", "signs"),
    [(1, {}), (9, {"speeds": {NAME: 9.0}}), (9, {"last_passed": [NAME]})],
)
def test_a_renamed_model_has_its_present_name(day_of_old_name, signs):
    old, new = model("old:fit", tag="a", day=day_of_old_name), model("coder:fit", tag="a", day=5)
    assert names(offer(new, dropped=[old], **signs)) == ["coder:fit"]


def test_one_tag_under_two_names_keeps_the_order_of_the_plan():
    first, second = model("b:fit", tag="a", day=2), model("a:fit", tag="a", day=3)
    assert names(offer(first, second, dropped=[model("old:fit", tag="a")])) == ["b:fit", "a:fit"]
    passed = [stored_name("a:fit"), stored_name("b:fit")]
    assert names(offer(second, first, last_passed=passed)) == ["a:fit", "b:fit"]


def test_a_name_is_known_by_its_parent_once_its_tag_has_moved():
    child = model("coder:fit", tag="a", parents=[stored_name("a")])
    assert names(offer(child, weights={stored_name("a"): ["other weights"]})) == ["coder:fit"]


def test_a_lost_name_is_a_problem_and_hides_no_other():
    found = offer(EMBEDDER, CODER, served={NAME: CODER})
    assert names(found) == ["coder:fit"]
    assert found.problems == (
        "source-of-embed:fit is no longer served as it was deployed. Run site.yml.",
    )


@pytest.mark.parametrize(
    ("context", "size_gb", "facts", "seconds"),
    [
        (4096, 1, {"speeds": {NAME: 60}}, 900),
        (131072, 81, {"speeds": {NAME: 20}, "backend": "vulkan"}, 8100),  # 1620 + 2 * (1311 + 1600)
        (131072, 81, {"speeds": {NAME: 20}}, 11700),
        (32768, 1, {}, 5400),
        (262144, 81, {"speeds": {NAME: 0.5}}, 86400),
        (4096, 1, {"timers": {"OLLAMA_KEEP_ALIVE": "", "OLLAMA_LOAD_TIMEOUT": "1h"}}, 4500),
    ],
)
def test_the_timeout_covers_a_cold_load_and_a_full_context(context, size_gb, facts, seconds):
    [found] = offer(model("coder:fit", context, size_bytes=size_gb * 10**9), **facts).models
    assert found.timeout_seconds == seconds


@pytest.mark.parametrize(
    ("text", "preloaded", "seconds"),
    [("", [], 300), ("24h", [], 86400), ("0", [], 0), ("-1s", [], -1), ("5m", [NAME], -1)],
)
def test_the_keep_alive_is_the_one_in_force(text, preloaded, seconds):
    timers = {"OLLAMA_KEEP_ALIVE": text, "OLLAMA_LOAD_TIMEOUT": ""}
    assert offer(CODER, timers=timers, preloaded=preloaded).models[0].keep_alive_seconds == seconds


@pytest.mark.parametrize(("own_limit", "tokens"), [(-1, 16384), (500, 500), (1e6, 16384)])
def test_a_names_own_limit_on_replies_is_kept(own_limit, tokens):
    limited = model("coder:fit", parameters={"num_ctx": 65536, "num_predict": own_limit})
    assert offer(limited).models[0].reply_tokens == tokens


def test_each_private_host_gets_a_tunnel_of_its_own_past_this_machines_server():
    local = outcome(CODER, name="here", login={"connection": "local"})
    hosts = [outcome(CODER, name="a"), outcome(record={}), local, outcome(CODER, name="b")]
    a, _, here, b = (found.endpoint for found in read_offers(hosts))

    assert [e.url for e in (here, a, b)] == [f"http://127.0.0.1:{11434 + n}" for n in range(3)]
    assert (here.tunnel, here.notes) == (None, ())
    assert b.tunnel == "ollama-deploy tunnel b -i '/my hosts' --local-port 11436"
    assert "ssh -N -L 11436:127.0.0.1:11434" in b.notes[1]
    with pytest.raises(BadInputError, match="b's tunnel would need port 65536"):
        read_offers(hosts, 65535)


@pytest.mark.parametrize(
    ("deployed", "in_inventory", "is_named"),
    [(11434, None, False), (9000, 9000, False), (9000, None, True), (11434, 9000, True)],
)
def test_the_tunnel_leads_to_the_deployed_port(deployed, in_inventory, is_named):
    bind = {"address": "127.0.0.1", "port": deployed}
    found = offer(CODER, bind=bind, target=in_inventory and bind | {"port": in_inventory})
    assert (f"ollama_host=127.0.0.1:{deployed}" in shlex.split(found.endpoint.tunnel)) == is_named
    assert found.endpoint.url == "http://127.0.0.1:11434"


def test_an_open_server_that_no_network_can_reach_falls_back_on_the_tunnel():
    found = offer(CODER, bind={"address": "::", "port": 11434}, allow_from=["10.0.0.0/8"]).endpoint
    assert (found.url, bool(found.tunnel)) == ("http://127.0.0.1:11434", True)


def test_a_private_host_without_ssh_is_said_to_be_out_of_reach():
    found = offer(CODER, login={"connection": "community.docker.docker"}).endpoint
    assert (found.tunnel, "Run the client on it" in found.notes[0]) == (None, True)


def test_a_host_that_serves_nothing_says_why():
    stopped = outcome(CODER)
    stopped.results["served"]["serving"] = {"record": {"version": "0.24.0"}}
    hosts = [outcome(record={}), stopped, outcome(record={"choices": {}})]
    assert [found.problems[0].partition(".")[0] for found in read_offers(hosts)] == [
        "ollama-deploy has deployed nothing here",
        "Ollama is not running",
        "The record of the deployed plan cannot be read",
    ]


def test_a_name_is_paired_with_the_tag_that_it_was_made_from_whatever_its_weights():
    found = outcome(model("chat"), model("coder", day=9))
    [serving] = (result["serving"] for result in found.results.values() if "serving" in result)
    for name, made in serving["served"].items():
        tag = stored_name(*made["weights"])
        serving["served"][name] = made | {"tag": tag, "weights": ["shared"]}
        serving["weights"][tag] = ["shared"]

    assert names(*read_offers([found], 11434, [])) == ["chat", "coder"]
