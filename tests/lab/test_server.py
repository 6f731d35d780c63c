"""The lab's server must be right, or every fault test built on it proves nothing."""

import hashlib
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import pytest

from tests.lab.assets.releases import ARCHIVE, CURRENT_VERSION, ROCM_ARCHIVE
from tests.lab.server import transfer
from tests.lab.server.link import BURST_SECONDS, Link
from tests.lab.server.registry import LIST_TYPE, MANIFEST_TYPE

MANIFEST = "/v2/library/smol/manifests/135m"
CONTENT = bytes(range(100))
Q8, FP16 = "smol:135m-instruct-q8_0", "smol:135m-instruct-fp16"
WITH_LISTS = {"Accept": f"{LIST_TYPE}, {MANIFEST_TYPE}"}


@pytest.fixture
def client(loopback_server):
    with httpx.Client(base_url=loopback_server.url, follow_redirects=True) as client:
        yield client


@pytest.fixture
def blob(loopback_server):
    return f"/v2/library/smol/blobs/{loopback_server.registry.add_blob(CONTENT)}"


def test_default_tags_are_the_4_bit_model(loopback_server):
    digest = loopback_server.registry.weights_digest
    assert digest("smol") == digest("smol:135m") == digest("smol:135m-instruct-q4_K_M")
    assert len({digest(f"smol:135m-instruct-{quant}") for quant in ("fp16", "q8_0", "q4_K_M")}) == 3


def test_a_header_is_read_by_range_through_a_redirect_to_another_host(loopback_server, client):
    digest = loopback_server.registry.weights_digest("smol:135m")
    reply = client.get(f"/v2/library/smol/blobs/{digest}", headers={"Range": "bytes=0-3"})
    assert (reply.status_code, reply.content) == (206, b"GGUF")
    assert reply.url.host != reply.history[0].url.host
    assert loopback_server.bytes_served(loopback_server.registry.weights_path("smol:135m")) == 4


def test_a_redirect_serves_only_the_range_that_it_was_asked_for(loopback_server, client, blob):
    def statuses(asked):
        link = client.get(blob, headers=asked, follow_redirects=False).headers["Location"]
        uses = ({"Range": "bytes=0-3"}, {"Range": "bytes=4-7"}, {})
        return [client.get(link, headers=headers).status_code for headers in uses]

    assert statuses({"Range": "bytes=0-3"}) == [206, 403, 403]
    assert statuses({}) == [206, 206, 200]
    loopback_server.registry.signs_ranges = False
    assert statuses({"Range": "bytes=0-3"}) == [206, 206, 200]


def test_a_list_goes_only_to_clients_that_accept_it(loopback_server, client):
    registry = loopback_server.registry
    registry.publish_list("smol:135m", {"llamacpp": Q8}, plain=FP16)
    (entry,) = client.get(MANIFEST, headers=WITH_LISTS).json()["manifests"]
    child = client.get(f"/v2/library/smol/blobs/{entry['digest']}")
    assert (entry["runner"], child.json()) == ("llamacpp", registry.manifest(Q8))
    assert client.get(MANIFEST).json() == registry.manifest(FP16)

    registry.publish_list("smol:135m", {"llamacpp": Q8})
    assert client.get(MANIFEST).status_code == 412


def test_a_list_can_be_copied_replaced_and_withdrawn(loopback_server, client):
    registry = loopback_server.registry
    registry.publish_list("smol:listed", {"llamacpp": Q8})
    registry.tag("smol:135m", like="smol:listed")
    assert client.get(MANIFEST, headers=WITH_LISTS).json()["mediaType"] == LIST_TYPE
    registry.tag("smol:135m", like=FP16)
    assert client.get(MANIFEST, headers=WITH_LISTS).json() == registry.manifest(FP16)
    registry.untag("smol:listed")
    assert client.get("/v2/library/smol/manifests/listed", headers=WITH_LISTS).status_code == 404


def test_a_range_past_the_end_is_refused(client, blob):
    assert client.get(blob, headers={"Range": "bytes=100-"}).status_code == 416


def test_a_tag_can_move_and_vanish(loopback_server, client):
    registry = loopback_server.registry
    registry.tag("smol:135m", like="smol:135m-instruct-q8_0")
    assert client.get(MANIFEST).json() == registry.manifest("smol:135m-instruct-q8_0")
    registry.untag("smol:135m")
    assert client.get(MANIFEST).status_code == 404


def test_checksums_match_the_archives(loopback_server, client):
    release = f"{loopback_server.release_url}/v{CURRENT_VERSION}"
    assert client.get(f"{release}/sha256sum.txt").text.splitlines() == [
        f"{hashlib.sha256(client.get(f'{release}/{name}').content).hexdigest()}  ./{name}"
        for name in (ARCHIVE, ROCM_ARCHIVE)
    ]


def test_a_fault_spoils_only_the_first_matching_requests(loopback_server, client, blob):
    loopback_server.fault("/manifests/", status=503, times=2)
    assert client.get(blob).status_code == 200
    assert [client.get(MANIFEST).status_code for _ in range(3)] == [503, 503, 200]


def test_a_cut_is_not_used_up_by_the_redirect(loopback_server, client, blob):
    loopback_server.fault("sha256:", cut_after=10, times=1)
    with pytest.raises(httpx.RemoteProtocolError):
        client.get(blob)
    assert loopback_server.bytes_served() == 10
    assert client.get(blob).content == CONTENT


def test_a_stall_sends_the_headers_and_then_nothing(loopback_server, client, blob):
    loopback_server.fault("/storage/", stall_after=0)
    with client.stream("GET", blob, timeout=1) as reply:
        assert reply.headers["Content-Length"] == "100"
        with pytest.raises(httpx.ReadTimeout):
            reply.read()


def test_corruption_changes_one_byte(loopback_server, client, blob):
    loopback_server.fault("/storage/", corrupt=True)
    received = client.get(blob).content
    assert [offset for offset in range(100) if received[offset] != CONTENT[offset]] == [50]


def test_a_slow_transfer_arrives_whole(loopback_server, client, blob):
    loopback_server.fault("/storage/", bytes_per_second=200)
    started = time.monotonic()
    assert client.get(blob).content == CONTENT
    assert time.monotonic() - started >= 0.5


def test_a_link_queues_bytes_and_saves_up_little_idle_time():
    link = Link(bytes_per_second=100)
    waits = [link.reserve(100, now) for now in (0, 0, 1.5, 60)]
    assert waits == pytest.approx([seconds - BURST_SECONDS for seconds in (1, 2, 1.5, 1)])


def test_the_connections_of_a_client_share_one_link(loopback_server, blob, monkeypatch):
    def fetch(source):
        with httpx.Client(transport=httpx.HTTPTransport(local_address=source)) as client:
            return client.get(f"{loopback_server.url}/storage/{blob.rpartition('/')[2]}").content

    waits = []  # The clock stands still, so each wait is the length of the queue.
    monkeypatch.setattr(transfer, "time", SimpleNamespace(monotonic=lambda: 0, sleep=waits.append))
    loopback_server.limit_links(len(CONTENT))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fetch, ["127.0.0.1"] * 3 + ["127.0.0.2"])) == [CONTENT] * 4

    assert sorted(waits) == pytest.approx([seconds - BURST_SECONDS for seconds in (1, 1, 2, 3)])


def test_a_range_can_be_ignored(loopback_server, client, blob):
    loopback_server.fault("/storage/", ignore_range=True)
    reply = client.get(blob, headers={"Range": "bytes=0-3"})
    assert (reply.status_code, reply.content) == (200, CONTENT)


def test_a_request_can_be_dropped(loopback_server, client):
    loopback_server.fault("/manifests/", drop=True)
    with pytest.raises(httpx.RemoteProtocolError):
        client.get(MANIFEST)


def test_going_down_breaks_a_transfer_and_coming_back_keeps_the_url(loopback_server, client, blob):
    loopback_server.fault("/storage/", stall_after=10, times=1)
    with client.stream("GET", blob) as reply, loopback_server.down():
        with pytest.raises(httpx.RemoteProtocolError):
            reply.read()
        with pytest.raises(httpx.ConnectError):
            httpx.get(loopback_server.url)
    assert client.get(blob).content == CONTENT
