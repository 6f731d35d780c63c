"""Every command describes a model as the release that it is given would pull it."""

import pytest

from tests.unit.models.fake_registry import LIST_TYPE


@pytest.mark.parametrize(("version", "asks_for_lists"), [("0.24.0", False), ("0.40.2", True)])
@pytest.mark.parametrize(
    "line",
    ["plan --hardware l40s", "compare --hardware l40s", "estimate", "estimate --quant Q8_0"],
)
def test_the_release_decides_whether_lists_are_asked_for(
    smol, command, line, version, asks_for_lists
):
    result = command(f"{line} smol:135m --registry {smol.url} --ollama-version {version}")
    assert result.status == 0, result.err
    accepts = [headers["Accept"] for path, headers in smol.requests if "/manifests/" in path]
    assert {LIST_TYPE in accept for accept in accepts} == {asks_for_lists}
