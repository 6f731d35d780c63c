"""The test lab: bare systemd hosts over real SSH, real Ollama releases and a real model.

In a test, ask for the `lab` fixture (and `host`, for one default host)::

    def test_a_cut_pull_resumes(lab):
        host = lab.start_host(ram="2GiB")
        inventory = lab.inventory(host, ollama_parallel=2)
        weights = lab.server.registry.weights_path("smol:135m-instruct-q8_0")
        lab.server.fault(weights, cut_after=50_000_000, times=1, client=host.address)

        run = lab.playbook(inventory, "site.yml", "--diff")

        assert run.rc == 0, run.output        # also .changed, .recap, .changed_tasks, .failures
        assert lab.server.bytes_served(weights) < 160_000_000
        assert "OLLAMA_NUM_PARALLEL=2" in host.run("systemctl cat ollama").stdout
        assert host.api("/api/tags")["models"]

One module, with no playbook::

    host.install_ollama(lab.server.install_script_url)
    result = lab.module(host, "ansible.builtin.stat", {"path": "/usr/local/bin/ollama"}, check=True)

From a shell, or from molecule's create and destroy::

    python -m tests.lab up --dir DIR [--ram 2GiB]     # writes DIR/inventory
    python -m tests.lab down --dir DIR

docs/lab.md is the manual. This file imports nothing, so that unit tests do not pay for the lab.
"""


def __getattr__(name: str) -> str:
    """CURRENT_VERSION and the other versions of `assets.releases`, loaded on first use."""
    if not name.endswith("_VERSION"):
        raise AttributeError(name)
    from tests.lab.assets import releases

    return getattr(releases, name)
