"""A simulated machine for tuning, since no setting is reliably faster on the lab's shared cores.

The trials and their checks are real. Only their figures are replaced, as the controller reads them.
"""

import json
import os
from contextlib import AbstractContextManager
from pathlib import Path
from unittest import mock


def faster_with(*labels: str) -> AbstractContextManager[object]:
    """For playbooks run in the block, each of these, such as `batch 256`, doubles every speed."""
    folder = str(Path(__file__).parent)
    return mock.patch.dict(os.environ, PYTHONPATH=folder, LAB_FASTER_WITH=json.dumps(labels))
