from tests.unit.models.conftest import cache_home

__all__ = ["cache_home"]
