"""Turns to leave a gateway. Each TurnLocks stands for one host's process."""

from ansible_collections.ollama_deploy.core.plugins.plugin_utils.turn_locks import TurnLocks


def test_hosts_wait_only_for_those_that_share_a_name_on_their_gateway(tmp_path):
    with TurnLocks(tmp_path) as second, TurnLocks(tmp_path) as third:
        with TurnLocks(tmp_path) as first, TurnLocks(tmp_path) as elsewhere:
            assert first.take("gateway", ["Chat:fit", "hf.co/a/b:fit"], 0)
            assert first.take("gateway", ["Chat:fit"], 0)  # as it asks again after a lost link
            assert not second.take("gateway", ["another:fit", "chat:fit"], 0)
            assert elsewhere.take("other", ["chat:fit"], 0)
            assert third.take("gateway", ["another:fit"], 0)  # The one that waits holds nothing.
        assert not second.take("gateway", ["another:fit", "chat:fit"], 0)
        third.close()
        assert second.take("gateway", ["another:fit", "chat:fit"], 0)
