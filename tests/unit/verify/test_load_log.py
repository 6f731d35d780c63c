"""Cutting one runner's load out of a log that all runners share."""

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils.load_log import (
    cut_load,
    failure_in,
    last_load_in,
    logged_at,
)

OURS, THEIRS = "a" * 64, "b" * 64


def at(second, message, level="INFO"):
    return f'time=2026-08-21T10:00:{second:06.3f}Z level={level} source=x.go:1 msg="{message}"'


def start(second, weights, port, engine="llama-server"):
    command = f"/lib/{engine} --model /my models/blobs/sha256-{weights} --port {port} -np 2"
    return f'{at(second, f"starting {engine}")} cmd="{command}"'


def end(second, took, engine="llama-server"):
    return at(second, f"{engine.replace('runner', 'llama runner')} started in {took:.2f} seconds")


def buffer(size):
    return f"load_tensors: CPU model buffer size = {size} MiB"


def sizes(load):
    return load and [int(line.split()[-2]) for line in load if "buffer" in line]


def cut(log, port=1):
    return cut_load(log, [f"sha256:{OURS}"], port)


@pytest.mark.parametrize("engine", ["llama-server", "runner"])
def test_loads_before_and_after_are_left_out(engine):
    log = []
    for second, weights, port, size in ((0, OURS, 9, 7), (10, OURS, 1, 136), (20, THEIRS, 2, 43)):
        log += [start(second, weights, port, engine), buffer(size), end(second + 2, 2, engine)]

    assert sizes(cut(log)) == sizes(last_load_in(log, [f"sha256:{OURS}"])) == [136]
    assert sizes(cut(log, port=9)) == [7]


@pytest.mark.parametrize(("engine", "expected"), [("llama-server", [136]), ("runner", None)])
def test_the_end_of_an_earlier_load_is_not_ours(engine, expected):
    log = [start(5, OURS, 1, engine), end(5.003, 4, engine), buffer(136), end(7, 2, engine)]

    assert sizes(cut(log)) == expected


def test_a_load_that_is_mixed_with_another_or_gone_from_the_log_is_not_guessed_at():
    mixed = [start(0, OURS, 1, "runner"), start(1, THEIRS, 2, "runner"), buffer(43), end(2, 2)]

    assert [cut(mixed), cut([buffer(136), end(2, 2)]), cut(mixed[:1])] == [None] * 3


def test_a_warning_just_before_the_start_belongs_to_the_load():
    old, new = at(1, "truncating", "WARN"), at(9, "no parallel requests", "WARN")

    load = cut([old, new, start(9.1, OURS, 1), end(11, 1.9)])

    assert (old in load, new in load) == (False, True)


def test_a_long_log_is_read_no_further_than_need_be():
    log = iter([start(0, OURS, 1), end(2, 2), "more", at(50, "later"), "the rest"])

    assert cut(log)
    assert cut_load(log, [], 1, until=logged_at(at(30, "x"))) is None
    assert list(log) == ["the rest"]


def test_a_failure_quotes_no_other_models_error():
    log = [start(0, THEIRS, 2), "error: theirs", start(1, OURS, 1), "error: ours"]
    log += [f"{at(2, 'Load failed')} model=sha256-{digest} error=x" for digest in (THEIRS, OURS)]

    assert failure_in(log, [f"sha256:{OURS}"]) == [log[2], log[3], log[5]]


def test_times_are_read_in_any_zone():
    assert logged_at("time=2026-08-21T12:00:01.000+02:00 level=INFO") == logged_at(at(1, "x"))
