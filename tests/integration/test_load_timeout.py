"""A load that outlasts OLLAMA_LOAD_TIMEOUT, which is made tiny in place of a slow disk."""

from tests.integration.support import DROP_INS, deploy

OVERRIDE = f"{DROP_INS}/override.conf"


def test_a_pinned_timeout_is_named_and_one_set_by_hand_is_raised(lab):
    host = lab.start_host()
    host.install_ollama(lab.server.install_script_url)
    host.write(OVERRIDE, '[Service]\nEnvironment="OLLAMA_LOAD_TIMEOUT=1ms"\n')
    host.run("systemctl daemon-reload")

    pinned = deploy(lab, host, ollama_environment={"OLLAMA_LOAD_TIMEOUT": "1ms"})
    raised = deploy(lab, host)

    assert "OLLAMA_LOAD_TIMEOUT" in pinned.failures[-1]
    assert "memory" not in pinned.failures[-1]
    assert raised.rc == 0
