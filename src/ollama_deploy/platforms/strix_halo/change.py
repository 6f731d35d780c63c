"""Something that the host lacks and that only a boot can bring."""

from typing import NamedTuple


class Change(NamedTuple):
    subject: str  # completes "... takes effect at the next boot"
    diagnosis: str  # what is there instead and what to do, should a boot not bring it
    essential: bool = False  # no model runs without it, however small
    optional: bool = False  # every plan runs without it, so it never stops a run
