"""What uses the room in a store."""

import pytest

from ollama_deploy.status.disk import disk_use
from ollama_deploy.survey import StoreFacts
from ollama_deploy.units import GIB

STORE = StoreFacts(mount_point="/", size_bytes=99 * GIB, free_bytes=9 * GIB, partial_bytes=32 * GIB)
SIZES = {"shared": GIB, "mine": 2 * GIB, "old": 4 * GIB, "lost": 8 * GIB, "copy": 16 * GIB, "t": 7}


def name(*files, is_ours=False, copies=(), unnamed_bytes=7):
    size = sum(SIZES[file] for file in files) + unnamed_bytes
    return {"files": [files], "is_ours": is_ours, "copies": copies, "size_bytes": size}


NAMES = {
    "fit": name("shared", is_ours=True, copies=["converted"]),
    "converted": name("copy", is_ours=True),
    "persona": name("shared"),
    "tuned": name("shared", "mine"),
    "earlier": name("old", "mine", is_ours=True),
}


def test_each_blob_counts_once():
    use = disk_use(STORE, SIZES, NAMES, ["fit", "not yet pulled"], sees_every_name=True)
    parts = [use[f"{kind}_bytes"] for kind in ("planned", "own", "dropped", "stranded", "other")]
    assert parts == [17 * GIB, 2 * GIB, 4 * GIB, 40 * GIB, 7]
    assert sum(parts) == use["total_bytes"]


@pytest.mark.parametrize(
    ("more", "sees_every_name"), [({}, False), ({"unreadable": name(unnamed_bytes=GIB)}, True)]
)
def test_a_blob_that_some_name_may_use_is_not_called_stranded(more, sees_every_name):
    use = disk_use(STORE, SIZES, NAMES | more, ["fit"], sees_every_name=sees_every_name)
    assert (use["stranded_bytes"], use["other_bytes"]) == (32 * GIB, 8 * GIB + 7)


def test_with_no_server_only_the_total_is_known():
    use = disk_use(STORE, SIZES, None, ["fit"], sees_every_name=False)
    assert (use["planned_bytes"], use["stranded_bytes"]) == (None, None)
    assert use["total_bytes"] == 63 * GIB + 7
