"""The download links that a registry redirects to: signed for one range, expiring or refused."""

import pytest

from ollama_deploy.errors import DeployError
from tests.unit.models.ggufs import gguf_bytes

NAME = "m:q4_K_M"
TOKENS = 100_000  # enough for a header of several reads


@pytest.fixture
def weights(registry):
    """The digest of a model's weights."""
    content = gguf_bytes(tokens=TOKENS) + bytes(1 << 20)
    registry.push(NAME, content)
    return next(digest for digest, blob in registry.blobs.items() if blob == content)


def ranges(registry, path):
    return [headers["Range"] for asked, headers in registry.requests if path in asked]


def move_registry(registry, digest):
    """Make the blob's first redirect lead to the same registry under another name."""
    target = f"http://localhost:{registry.server_port}/v2/moved/m/blobs/{digest}"
    registry.faults[f"/library/m/blobs/{digest}"] = lambda: (307, b"", ("Location", target))


@pytest.mark.parametrize("redirect_status", [307, 302, 200])
def test_one_link_serves_the_whole_header(registry, describe, weights, redirect_status):
    registry.redirect_status = redirect_status
    assert describe(NAME).variants[0].vocab_size == TOKENS
    assert ranges(registry, f"/blobs/{weights}") == [None]
    reads = ranges(registry, f"/storage/{weights}")
    assert len(set(reads)) == len(reads) > 2
    assert None not in reads


def test_the_link_is_found_behind_a_registry_that_has_moved(registry, describe, weights):
    move_registry(registry, weights)
    assert describe(NAME).variants[0].vocab_size == TOKENS
    assert ranges(registry, f"/blobs/{weights}") == [None, None]


@pytest.mark.parametrize("redirect_status", [307, 200])
@pytest.mark.parametrize("status", [400, 401, 403, 404, 410])
def test_an_expired_link_is_tried_only_once(registry, describe, weights, status, redirect_status):
    registry.link_uses, registry.expired_status = 1, status
    registry.redirect_status = redirect_status
    assert describe(NAME).variants[0].vocab_size == TOKENS
    reads = ranges(registry, f"/storage/{weights}")
    assert len(reads) == len(set(reads)) + 1


def test_a_small_file_gets_a_second_link(registry, describe, weights):
    refusals = [(403, b"")]
    registry.faults["/storage/"] = lambda: refusals.pop() if refusals else None
    assert describe(NAME).variants[0].vocab_size == TOKENS


@pytest.mark.parametrize("only_weights", [True, False])
def test_a_refused_link_is_not_called_private(registry, describe, weights, only_weights):
    registry.fail(f"/storage/{weights if only_weights else ''}", 403)
    with pytest.raises(DeployError, match=r"localhost:\d+ answered HTTP 403 .*link") as raised:
        describe(NAME)
    assert not any(word in str(raised.value) for word in ("private", "gated", "s3cret"))


@pytest.mark.parametrize("has_moved", [True, False])
def test_weights_that_the_registry_withholds_are_called_private(
    registry, describe, weights, has_moved
):
    if has_moved:
        move_registry(registry, weights)
    registry.fail(f"/blobs/{weights}", 403)
    with pytest.raises(DeployError, match="private, gated"):
        describe(NAME)
