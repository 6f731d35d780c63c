"""Telling requests from idle connections, in lines of `ss`."""

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils.traffic import read_request

LINE = "0 0 127.0.0.1:11434 127.0.0.1:53268 uid:995 ino:{ino} sk:1 <-> ts rtt:0.02/0.01 {figures}"


@pytest.mark.parametrize(
    ("figures", "is_streaming"),
    [
        pytest.param("lastsnd:900 lastrcv:900", None, id="opened and never used"),
        pytest.param("bytes_received:22 lastsnd:1 lastrcv:0", None, id="a check by the relay"),
        pytest.param("bytes_received:216 lastsnd:900 lastrcv:900", False, id="first request"),
        pytest.param("bytes_sent:9 bytes_received:9 lastsnd:8000 lastrcv:5000", False, id="next"),
        pytest.param("bytes_sent:9 bytes_received:9 lastrcv:5000", True, id="stream"),
        pytest.param("bytes_sent:9 bytes_received:9 lastsnd:40 lastrcv:44", None, id="a poll"),
        pytest.param("bytes_sent:9 bytes_received:9 lastsnd:4000 lastrcv:9000", None, id="idle"),
    ],
)
def test_a_connection_is_read_by_who_spoke_last(figures, is_streaming):
    request = read_request(LINE.format(ino=7, figures=figures))

    assert (request and request.is_streaming) == is_streaming


def test_one_that_the_server_has_not_accepted_is_not_in_progress():
    assert read_request(LINE.format(ino=0, figures="bytes_received:216")) is None
