import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils.haproxy import ProxyService


@pytest.fixture
def proxy(tmp_path):
    return ProxyService("relay", tmp_path)
