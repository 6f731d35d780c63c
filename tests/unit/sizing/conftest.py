from tests.unit.cli.conftest import cache_home, command

__all__ = ["cache_home", "command"]
