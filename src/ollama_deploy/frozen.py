"""The base of every value that the core passes around."""

from typing import Self

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    # Deferred: a command builds validators only for the types that it uses.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def replace(self, **changes: object) -> Self:
        """A copy with these fields changed. They are not validated."""
        return self.model_copy(update=changes)
