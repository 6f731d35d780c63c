"""`ollama_model` and `ollama_info` on an Ollama that was installed by hand, run without root."""

import json

import pytest
from packaging.version import Version

from tests.lab import CURRENT_VERSION
from tests.lab.tarball import install_collection
from tests.lab.tiny_models import OLD_FORMAT_EMBEDDER, publish_tiny

Q4, Q8 = "smol:135m-instruct-q4_K_M", "smol:135m-instruct-q8_0"

# A stand-in for someone's reverse proxy: HTTPS, with Ollama under /llm.
PROXY = """
import http.client, http.server, ssl

class Forward(http.server.BaseHTTPRequestHandler):
    def forward(self):
        if not self.path.startswith("/llm/"):
            return self.send_error(401 if self.path.startswith("/locked/") else 404)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        ollama = http.client.HTTPConnection("127.0.0.1:11434")
        ollama.request(self.command, self.path.removeprefix("/llm"), body)
        reply = ollama.getresponse()
        self.send_response(reply.status)
        self.end_headers()
        self.wfile.writelines(reply)

    do_GET = do_POST = do_DELETE = forward

server = http.server.ThreadingHTTPServer(("127.0.0.1", 8443), Forward)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("/opt/proxy.pem", "/opt/proxy.key")
server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
"""


@pytest.fixture(scope="module")
def host(module_lab):
    host = module_lab.start_host()
    host.install_ollama(module_lab.server.install_script_url)
    return host


@pytest.fixture(scope="module")
def play(module_lab, host, tmp_path_factory):
    """Runs tasks from the collection's tarball, on a controller that cannot import the core."""
    folder = tmp_path_factory.mktemp("controller")
    (folder / "ollama_deploy.py").write_text("raise ImportError('not installed')")
    environment = {
        "ANSIBLE_COLLECTIONS_PATH": str(install_collection(folder)),
        "ANSIBLE_PIPELINING": "1",
        "PYTHONPATH": str(folder),
    }
    inventory = module_lab.inventory(host)

    def play(*tasks):
        options = {"hosts": "all", "gather_facts": False, "ignore_errors": True, "diff": True}
        (folder / "play.yml").write_text(json.dumps([options | {"tasks": tasks}]))
        run = module_lab.playbook(inventory, "play.yml", cwd=folder, environment=environment)
        assert len(run.tasks) == len(tasks)
        return [task.result | {"failed": task.status == "ignored"} for task in run.tasks]

    return play


@pytest.fixture
def server(module_lab, host):
    yield module_lab.server
    module_lab.server.faults.clear()


def model(name, *, check=False, source=None, **options):
    options |= {"from": source} if source else {}
    return {"ollama_deploy.core.ollama_model": {"name": name, **options}, "check_mode": check}


def info(**options):
    return {"ollama_deploy.core.ollama_info": options}


def plain_http(server, name):
    return f"http://{server.model_name(name)}"


def changes(results):
    assert [result["msg"] for result in results if result["failed"]] == []
    return [result["changed"] for result in results]


def change(play, name, **options):
    """Check mode foresees it and does nothing; then it is done once. Returns the first results."""
    foreseen, real = model(name, check=True, **options), model(name, **options)
    results = play(foreseen, real, real, foreseen)
    assert changes(results) == [True, True, False, False]
    assert results[0]["actions"] == results[1]["actions"]
    assert results[0]["diff"]["before"] == results[1]["diff"]["before"]
    assert results[2]["diff"]["before"] == results[2]["diff"]["after"]
    return results[:2]


def digests(host, path="/api/tags"):
    return {row["name"]: row["digest"] for row in host.api(path)["models"]}


def test_a_model_is_pulled_loaded_and_removed_under_any_spelling(play, host, server):
    stored = server.model_name("smol:latest")
    _, pulled = change(play, plain_http(server, "smol"))
    assert pulled["digest"] == digests(host)[stored]

    change(play, server.model_name("SMOL"), state="loaded")
    [found] = play(info())
    assert found["version"] == found["binary"]["version"] == CURRENT_VERSION
    assert {row["name"]: row["digest"] for row in found["models"]} == digests(host)
    assert stored in [row["name"] for row in found["loaded"]]

    change(play, server.model_name("Smol:Latest"), state="absent")
    assert stored not in digests(host)
    host.wait_until("! ollama ps | grep smol:latest")


def test_an_embedder_is_loaded(play, host, server):
    change(play, server.model_name("minilm"), insecure=True, state="loaded")
    assert server.model_name("minilm:latest") in digests(host, "/api/ps")


def test_a_created_model_follows_its_settings(play, host, server):
    source, system = plain_http(server, "smol:135m-instruct-fp16"), 'Say "oui".\nRien d\u2019autre.'
    stop = ['"""', "a\\b\n", "\u200b\U0001f999"]
    parameters = {"temperature": 0.1, "top_p": 1.0, "seed": 10**7, "use_mmap": False, "stop": stop}

    _, made = change(play, "Team/Mine", source=source, system=system, parameters=parameters)
    assert [action.split()[0] for action in made["actions"]] == ["pull", "create"]
    assert made["diff"]["after"]["parameters"] == {"num_thread": 1, **parameters}
    assert host.api("/api/show", {"model": "team/mine"})["system"] == system

    foreseen, made = change(play, "team/mine", source=source, system=system)
    assert foreseen["diff"]["after"]["parameters"] == made["diff"]["after"]["parameters"]
    assert "temperature" not in host.api("/api/show", {"model": "team/mine"})["parameters"]

    change(play, "team/mine", source=source, parameters={"stop": []})
    assert host.api("/api/show", {"model": "team/mine"}).get("system") != system


def test_names_that_share_weights_are_loaded_with_their_own_context(play, host, server):
    loaded = {"source": plain_http(server, Q4), "state": "loaded"}
    change(play, "short", parameters={"num_ctx": 512}, **loaded)
    change(play, "long", parameters={"num_ctx": 1024}, **loaded)
    change(play, "short", parameters={"num_ctx": 512}, **loaded)
    # Ollama keeps the runner, and goes on listing it with the old digest.
    change(play, "short", parameters={"num_ctx": 512}, system="Be brief.", **loaded)

    contexts = {row["name"]: row["context_length"] for row in host.api("/api/ps")["models"]}
    assert contexts["short:latest"] == 512


def test_update_is_a_change_only_when_the_tag_has_moved(play, host, server):
    server.registry.tag("smol:moving", like=Q4)
    name = plain_http(server, "smol:moving")
    child = model("child", source=name, update=True)
    assert changes(play(child, child, model(name, update=True))) == [True, False, False]
    before = digests(host)

    server.registry.tag("smol:moving", like=Q8)
    results = play(model(name), model(name, update=True, check=True), child, child)

    assert changes(results) == [False, False, True, False]
    assert "cannot know" in str(results[1]["warnings"])
    assert digests(host)["child:latest"] != before["child:latest"]


def test_a_renderer_that_ollama_adds_is_no_drift(play, host, server):
    publish_tiny(server.registry, "gemma", "gemma4")
    change(play, "rendered", source=plain_http(server, "gemma"), system="Be brief.")
    assert "<turn|>" in host.api("/api/show", {"model": "rendered"})["parameters"]


def test_a_manifest_list_is_no_drift_and_no_update(play, server):
    server.registry.publish_list("smol:listed", {"llamacpp": Q8, "ggml": Q4}, plain=Q4)
    change(play, "listed", source=plain_http(server, "smol:listed"), update=True)


def test_a_conversion_is_no_drift_and_no_update(play, host, server):
    publish_tiny(server.registry, "old", "gemma3", OLD_FORMAT_EMBEDDER)
    source = plain_http(server, "old")
    child = model("old-child", source=source, parameters={"num_ctx": 256}, state="loaded")
    assert changes(play(child, model(source, state="loaded"))) == [True, True]
    if Version(CURRENT_VERSION) >= Version("0.40.2"):
        host.wait_until("[ $(ollama list | grep -c ^llamacpp:) = 2 ]")

    assert changes(play(model(source, update=True))) == [False]
    assert changes(play(model("old-child", source=source, parameters={"num_ctx": 256}))) == [False]
    change(play, "old-child", state="absent")

    publish_tiny(server.registry, "old", "gemma3", OLD_FORMAT_EMBEDDER | {"context_length": 1024})
    assert changes(play(model(source, update=True))) == [True]


@pytest.mark.parametrize("path", ["/manifests/", "/storage/"])
def test_a_stalled_pull_ends_and_the_next_succeeds(play, server, path):
    licence = path.encode() * 100_000  # a blob that the host does not have yet
    layer = {"digest": server.registry.add_blob(licence), "size": len(licence)}
    manifest = server.registry.manifest(Q4)
    manifest["layers"].append({**layer, "mediaType": "application/vnd.ollama.image.license"})
    server.registry.publish(tag := f"smol:{path.strip('/')}", manifest)
    server.fault(path, stall_after=10)

    [stalled] = play(model(plain_http(server, tag), stall_seconds=2))
    assert "no new bytes in 2 s" in stalled["msg"]

    server.faults.clear()
    assert changes(play(model(plain_http(server, tag)))) == [True]


def test_a_failure_gives_its_cause_and_remedy_and_changes_nothing(play, host, server):
    source, before = plain_http(server, Q4), digests(host)
    cases = {
        "Write it as a whole number": model("a", source=source, parameters={"num_ctx": "4096"}),
        "Write it as a list of strings": model("a", source=source, parameters={"stop": "x"}),
        "is True. Write it as a number": model("a", source=source, parameters={"top_p": True}),
        "no parameter 'context'": model("a", source=source, parameters={"context": 1}),
        "a name of its own": model(source, system="Be brief."),
        "'two words' is not a model name": model("two words"),
        "no such model or tag": model("a", source=plain_http(server, "smol:none")),
        "Set `insecure: true`": model(server.model_name("smol:none")),
        "Connection refused. Check that Ollama is running": model(source, url="127.0.0.1:9"),
        "HTTP 404, and not as Ollama does": model(source, url="127.0.0.1:11434/v1"),
        "not a server's address": info(url="11434"),
        "Check that Ollama is running": info(url=":9"),
    }

    results = play(*cases.values())

    for expected, result in zip(cases, results, strict=True):
        assert (result["failed"], result["changed"]) == (True, False)
        assert expected in result["msg"]
        assert "Errno" not in result["msg"]
    assert (results[-1]["reachable"], results[-1]["binary"]["version"]) == (False, CURRENT_VERSION)
    assert digests(host) == before


def test_a_server_is_reached_over_https_behind_a_prefix(play, host, server):
    host.write("/opt/proxy.py", PROXY)
    host.run(
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost"
        " -addext subjectAltName=DNS:localhost -keyout /opt/proxy.key -out /opt/proxy.pem\n"
        "systemd-run python3 /opt/proxy.py"
    )
    host.wait_until("curl --silent --cacert /opt/proxy.pem https://localhost:8443/")
    url = "https://localhost:8443/llm/"
    trusting = {"environment": {"SSL_CERT_FILE": "/opt/proxy.pem", "OLLAMA_HOST": url}}

    untrusted, locked, *results = play(
        info(url=url),
        info(url="https://localhost:8443/locked") | trusting,
        model("far", source=plain_http(server, Q4), update=True) | trusting,
        model("far", state="absent") | trusting,
    )

    assert "SSL_CERT_FILE" in untrusted["msg"]
    assert "sends no key" in locked["msg"]
    assert changes(results) == [True, True]
    assert "far:latest" not in digests(host)
