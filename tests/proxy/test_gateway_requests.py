"""Keys, paths, bodies and errors, through one real HAProxy and two simulated relays."""

import hashlib
import json
import ssl
from urllib.parse import quote

import httpx
import pytest

from ollama_deploy.gateway.refusals import MAX_BODY_MIB, REFUSALS
from tests.lab.waiting import until
from tests.proxy.running_gateway import ADMIN_KEY, IS_EARLY_2_4, KEYS, STEADY, RunningGateway
from tests.proxy.simulated_relay import served

KEY, LIMIT = KEYS["laptop"], MAX_BODY_MIB << 20
HUGGING = "hf.co/User/Repo:Q4_K_M-fit"
BLOB = "/api/blobs/sha256:" + "0f" * 32
LISTING = {"digest": "cd" * 32, "size": 5, "modified_at": "2026-01-01T01:00:00.123456789+01:00"}


@pytest.fixture(scope="module")
def gateway():
    with RunningGateway() as gateway:
        gateway.add("big", served("both:1b", context=65536), served("first:latest"))
        gateway.add("small #2", served("both:1b", listing=LISTING), served(HUGGING))
        yield gateway.start(edits=STEADY)


def assert_refused(response, refusal):
    status, message = REFUSALS[refusal]
    assert (response.status, json.loads(response.text)) == (status, {"error": message})


def test_haproxy_has_no_complaint(gateway):
    assert gateway.complaints() == ""


@pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
def test_a_key_is_taken_wherever_clients_put_it_and_goes_no_further(gateway, key):
    encoded = quote(key, safe="")
    for prefix, headers in [
        ("", {"Authorization": f"Bearer {key}"}),
        ("", {"authorization": f"bEARER    {key}  "}),
        ("", {"X-Api-Key": key}),
        ("", {"X-Api-Key": key, "Authorization": "Bearer ollama"}),
        ("", {"X-Api-Key": "ollama", "Authorization": f"Bearer {key}"}),
        ("/k/ollama", {"X-Api-Key": key}),
        (f"/k/{encoded}", {"Authorization": "Bearer ollama", "Referer": f"/k/{key}"}),
        (f"/k/{quote(key, safe='/+=')}", {}),
        (f"/k/{quote(encoded)}", {}),
    ]:
        seen = gateway.seen(f"GET {prefix}/api/ps?key={encoded}", key=None, headers=headers)
        assert seen["call"] == "GET /api/ps"
        assert seen["headers"].keys() == {"host", "accept-encoding"}
        for root in {prefix or "/", f"{prefix}/"}:
            assert gateway.call(f"HEAD {root}", key=None, headers=headers).status == 200


def test_a_key_whose_slashes_the_ollama_command_has_tidied_is_taken(gateway):
    assert gateway.call("GET /k/Ab+c/0123456789+abcdefg/hij==/api/tags", key=None).status == 200


@pytest.mark.parametrize(
    "key", [None, "wrong", KEY[:-1], KEY.upper(), hashlib.sha256(KEY.encode()).hexdigest()]
)
def test_nothing_is_told_without_a_valid_key(gateway, key):
    for call in (
        "GET /",
        "GET /metrics",
        "GET /api/tags",
        "OPTIONS /api/chat",
        "GET /k/",
        "GET /x",
    ):
        response = gateway.call(call, key=key)
        assert_refused(response, "no_key")
        assert response.headers["WWW-Authenticate"] == "Bearer"


def test_the_key_is_checked_before_the_body_is_asked_for(gateway):
    headers = {"Content-Length": "1000", "Expect": "100-continue"}
    connection = gateway.send("POST /api/chat", key=None, headers=headers)
    assert connection.sock.recv(12) == b"HTTP/1.1 401"


def test_a_browser_may_call_it(gateway):
    asked = {
        "Origin": "https://app.example",
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "x-api-key, content-type",
    }
    preflight = gateway.call("OPTIONS /v1/messages", key=None, headers=asked)
    assert preflight.status == 204
    assert preflight.headers["Access-Control-Allow-Headers"] == "x-api-key, content-type"
    others = gateway.call("GET /api/ps"), gateway.call("GET /"), gateway.call("GET /", key=None)
    for response in (preflight, *others):
        assert response.headers.get_all("Access-Control-Allow-Origin") == ["*"]


@pytest.mark.parametrize("key", [KEY, ADMIN_KEY])
def test_only_the_exact_calls_pass(gateway, key):
    for call in (
        *("POST //api/pull", "POST /api/chat/../pull", "POST /api/%70ull", "POST /api/pull/"),
        *("POST /API/chat", "POST /api/chat/", "POST /api/chat/%2e%2e/pull", "GET /api/chat"),
        *("POST /api/chat;x", "POST /api/signout", "POST /api/experimental/web_fetch"),
        *("GET /relay/member", "GET /host/big/relay/member", f"GET /k/{key}/elsewhere"),
        *("POST /api/blobs/../pull", f"POST {BLOB}/../../pull", "DELETE /api/tags"),
    ):
        assert_refused(gateway.call(call, {"model": "both:1b"}, key=key), "closed")
    assert gateway.call("GET /v1/models/../../relay/member", key=key).status == 404


@pytest.mark.parametrize(
    "call",
    [
        *("POST /api/pull", "POST /api/push", "POST /api/create", "POST /api/copy"),
        *("DELETE /api/delete", f"POST {BLOB}"),
    ],
)
def test_only_an_admin_manages_models_and_on_the_first_host(gateway, call):
    body = {"model": HUGGING}
    assert_refused(gateway.call(call, body), "not_admin")
    for _ in range(2):
        seen = gateway.seen(call, body, key=KEY, headers={"X-Api-Key": ADMIN_KEY})
        assert (seen["host"], seen["call"]) == ("big", call)


def test_an_admin_may_name_a_host(gateway):
    for call in ("POST /api/pull", "GET /api/tags", "GET /", "POST /api/chat"):
        named = call.replace(" ", f" /k/{ADMIN_KEY}/host/small%20%232")
        seen = gateway.seen(named, {"model": "first"}, key=None)
        assert (seen["host"], seen["call"]) == ("small #2", call)
    assert_refused(gateway.call("GET /host/big/api/ps"), "not_admin")
    assert_refused(gateway.call("GET /host/other/api/ps", key=ADMIN_KEY), "unknown_host")


def test_an_admins_model_is_made_and_found_where_its_weights_are(gateway):
    made = gateway.seen("POST /api/create", {"model": "mine", "from": HUGGING}, key=ADMIN_KEY)
    assert made["host"] == "small #2"
    gateway.relays["small #2"].has.add("mine")
    for call in ("POST /api/show", "POST /api/chat", "DELETE /api/delete"):
        seen = gateway.seen(call, {"model": "mine"}, key=ADMIN_KEY, headers={"X-Needs": "mine"})
        assert seen["host"] == "small #2"
    lost = gateway.call("POST /api/show", {"model": "x"}, key=ADMIN_KEY, headers={"X-Needs": "x"})
    assert (lost.status, lost.text) == (404, '{"error": "not found here"}')


@pytest.mark.parametrize(
    "body",
    [
        '{"model":"%s"}',
        ' \r\n{ "stream" : false ,\n\t"model"\n:\t"%s" }',
        '{"options":{"model":"first"},"messages":[{"model":"first"}],"model":"%s"}',
        r'{"prompt":"\"model\":\"first\" } ] \\","system":"model","model":"%s"}',
        '{"model":"%s","tools":[{"model":"first"}]}',
        '{"tools":' + '{"a":[' * 60 + "]}" * 60 + ',"model":"%s"}',
        '{"Model":"%s"}',
        '{"prompt":"' + "é\\n\\u00e9 " * 200_000 + '","model":"%s"}',
        '{"messages":[' + '{"role":"user","content":"hi"},' * 50_000 + '{}],"model":"%s"}',
    ],
    ids=lambda body: body[:24],
)
def test_the_model_is_found_wherever_it_stands(gateway, body):
    data = (body % HUGGING).encode()
    for sent in (data, iter([data[:7], data[7:]])):
        seen = gateway.seen("POST /v1/messages", sent)
        assert (seen["host"], seen["bytes"]) == ("small #2", len(data))


def test_a_name_may_be_spelled_as_ollama_allows(gateway):
    for name in (
        *("first", "FIRST:Latest", "library/first", "registry.ollama.ai/library/first:latest"),
        *("https://registry.ollama.ai/library/first", " first:local ", r"library\/fir\u0073t"),
    ):
        assert gateway.seen("POST /api/embed", f'{{"model": "{name}"}}')["host"] == "big"
    for name in ("both", "first:cloud", "fir", 'x"}\n', "é€", "x" * 100_000):
        assert_refused(gateway.call("POST /api/embed", {"model": name}), "unknown_model")


@pytest.mark.parametrize("body", ["", "{", "[]", '{"model": 1}', '{"a": {"model": "first"}}'])
def test_a_body_must_name_a_model(gateway, body):
    assert_refused(gateway.call("POST /api/chat", body), "no_model")


def test_a_client_that_expects_it_is_told_to_continue(gateway):
    body = b'{"model": "first"}'
    headers = {"Content-Length": str(len(body)), "Expect": "100-continue"}
    connection = gateway.send("POST /api/chat", headers=headers)
    assert connection.sock.recv(100).startswith(b"HTTP/1.1 100")
    connection.send(body)
    assert json.load(connection.getresponse())["host"] == "big"


def test_a_form_or_a_compressed_body_reaches_a_host_with_its_model(gateway):
    gateway.relays["small #2"].has.add(HUGGING)
    model, sound = ("model", (None, HUGGING)), ("file", ("a.wav", b"RIFF\0\0" * 50_000))
    for fields, needs in ([model, sound], {}), ([sound, model], {"X-Needs": HUGGING}):
        form = httpx.Request("POST", "/", files=fields)
        headers = {"Content-Type": form.headers["Content-Type"]} | needs
        for _ in range(2):
            seen = gateway.seen("POST /v1/audio/transcriptions", form.read(), headers=headers)
            assert (seen["host"], seen["bytes"]) == ("small #2", len(form.read()))
    headers = {"Content-Encoding": "zstd", "X-Needs": HUGGING}
    for _ in range(2):
        assert gateway.seen("POST /v1/responses", b"(\xb5/\xfd\0", headers=headers)["bytes"] == 5


@pytest.mark.parametrize(
    "body", [{"model": "both:1b"}, {"name": "both:1b"}, {"model": "", "name": "both:1b"}]
)
def test_show_comes_from_the_smallest_context(gateway, body):
    assert gateway.seen("POST /api/show", body)["host"] == "small #2"


def test_each_served_name_is_listed_once(gateway):
    names = ["both:1b", "first:latest", HUGGING]
    tags = gateway.seen("GET /api/tags")["models"]
    assert [row["name"] for row in tags] == names
    assert tags[0] == LISTING | {"name": "both:1b", "model": "both:1b"}
    rows = gateway.seen("GET /v1/models")["data"]
    assert [row["id"] for row in rows] == names
    assert rows[0]["created"] == 1767225600
    for spelling in (HUGGING, quote(HUGGING.lower(), safe="")):
        assert gateway.seen(f"GET /v1/models/{spelling}") == rows[2]
    assert gateway.call("GET /v1/models/other").status == 404


@pytest.mark.parametrize(
    ("refusal", "options"),
    [
        ("no_key", {"key": None}),
        ("unknown_model", {"body": {"model": '"}, {"'}}),
        ("too_large", {"body": None, "headers": {"Content-Length": str(LIMIT + 1)}}),
        ("broken", {"headers": {"X-Status": "502"}}),
        ("unavailable", {"headers": {"X-Status": "503"}}),
        ("timeout", {"headers": {"X-Status": "504"}}),
    ],
)
def test_an_error_has_the_format_of_the_api_that_was_called(gateway, refusal, options):
    status, message = REFUSALS[refusal]
    ollama, openai, anthropic = responses = [
        gateway.call(f"POST {path}", **{"body": {"model": "first"}} | options)
        for path in ("/api/chat", "/v1/chat/completions", "/v1/messages?beta=true")
    ]
    for response in responses:
        assert (response.status, response.headers["Content-Type"]) == (status, "application/json")
    assert json.loads(ollama.text) == {"error": message}
    assert json.loads(openai.text)["error"].keys() == {"message", "type", "param", "code"}
    assert json.loads(anthropic.text)["type"] == "error"
    assert json.loads(anthropic.text)["error"]["message"] == message


def test_a_body_may_be_as_large_as_the_limit_and_a_blob_larger(gateway):
    body = b'{"images": ["%s"], "model": "first"}'
    body %= b"A" * (LIMIT - len(body) + 2)
    assert gateway.seen("POST /api/chat", body)["bytes"] == LIMIT
    assert gateway.seen(f"POST {BLOB}", body * 2, key=ADMIN_KEY)["bytes"] == 2 * LIMIT


@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_client_that_reads_only_once_it_has_sent_all_gets_its_413(gateway, is_chunked):
    pieces = [b" " * (1 << 20)] * (3 * MAX_BODY_MIB)
    headers = {} if is_chunked else {"Content-Length": str(3 * LIMIT)}
    assert_refused(gateway.call("POST /api/chat", pieces, headers=headers), "too_large")


def test_so_does_one_with_a_wrong_key_get_its_401(gateway):
    assert_refused(gateway.call("POST /api/chat", b" " * (20 << 20), key="wrong"), "no_key")


def test_metrics_name_the_model_and_the_host(gateway):
    gateway.chat(HUGGING)
    metrics = gateway.call("GET /metrics").text
    labels = '{proxy="hf.co_User_Repo:Q4_K_M-fit",server="small__2"'
    for figure in (
        *("sessions_total", "current_sessions", "http_responses_total", "response_errors_total"),
        *("connection_errors_total", "current_queue", "queue_time_average_seconds"),
        *("response_time_average_seconds", "total_time_average_seconds"),
    ):
        assert f"haproxy_server_{figure}{labels}" in metrics
    assert 'haproxy_backend_http_responses_total{proxy="both:1b",code="5xx"}' in metrics
    assert 'haproxy_backend_current_queue{proxy="both:1b"} 0' in metrics


def test_the_log_has_a_line_for_each_request_and_none_of_its_text(gateway):
    for request in (f"GET /k/{KEY}/\x01 x HTTP/1.1", f"{KEY} /{KEY} HTTP/1.1\r\nHost: {KEY}"):
        with gateway.connect_raw() as raw:
            raw.sendall(f"{request}\r\n\r\n".encode())
            assert raw.recv(11) in {b"HTTP/1.1 40", *[b""] * IS_EARLY_2_4}
    gateway.call("POST /api/chat", {"model": f"{KEY}\nclient=forged"})
    body = {"prompt": "a secret", "model": "FIRST"}
    gateway.seen(f"POST /k/{KEY}/v1/completions?key={KEY}", body, key=None)
    until(lambda: "/v1/completions" in gateway.log)
    (line,) = (line for line in gateway.log.splitlines() if "/v1/completions" in line)
    assert line.startswith(
        "client=laptop address=127.0.0.1 model=first:latest host=big method=POST "
        "path=/v1/completions status=200 queue_ms="
    )
    for text in (*KEYS.values(), ADMIN_KEY, "secret", "forged"):
        assert text not in gateway.log


def test_only_http_1_and_a_recent_tls_are_offered(gateway):
    tls = ssl.create_default_context(cadata=gateway.credentials.authority)
    tls.set_alpn_protocols(["h2", "http/1.1"])
    tls.maximum_version = ssl.TLSVersion.TLSv1_2
    with gateway.connect_raw(tls) as raw:
        assert (raw.version(), raw.selected_alpn_protocol()) == ("TLSv1.2", "http/1.1")
