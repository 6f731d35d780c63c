"""A GPU that is found, and then lost. The GPU is simulated, so no run here verifies one."""

from tests.lab.nvidia.driver import simulate_driver, simulate_wsl
from tests.lab.nvidia.smi import card

UNIT = "/etc/systemd/system/ollama.service"
ONCE = f"{UNIT}.d/once.conf"
HAD_GPU = "inference compute id=0 library=CUDA name=CUDA0 description=L4 type=discrete"
USE_GPU = ": <> /dev/dxg; /usr/lib/wsl/lib/nvidia-smi -L"


def run_as_the_service(host, command):
    """With its user and its sandbox. The pause lets the journal see whose output it is."""
    host.write(
        ONCE, f"[Service]\nExecStartPre=/bin/sh -ec 'export PATH=/bin; {command}; sleep 1'\n"
    )
    restart = "systemctl daemon-reload; systemctl restart ollama"
    host.run(f"{restart}; rm {ONCE}; {restart}")


def test_a_gpu_is_found_on_wsl_and_missed_whenever_it_is_gone(lab):
    host = lab.start_host(capabilities=["SYS_ADMIN"])
    host.install_ollama(lab.server.install_script_url)
    host.run(f"""sed -i 's/^Environment=.*/Environment="PATH=$PATH"/' {UNIT}""")
    run_as_the_service(host, f"echo {HAD_GPU}")  # as an earlier start would have
    inventory = lab.inventory(host)

    assert "L4 (CUDA)" in lab.playbook(inventory, "site.yml").failures[-1]

    simulate_wsl(host, card("rtx-4090"))

    assert lab.playbook(inventory, "site.yml", "--tags=server").rc == 0

    unit = host.run("systemctl cat ollama").stdout
    assert "ProtectSystem=strict" in unit
    assert "OLLAMA_LLM_LIBRARY" not in unit
    assert "nvidia" not in unit
    run_as_the_service(host, USE_GPU)
    assert "RTX 4090" in host.run("journalctl --sync; journalctl -u ollama").stdout

    host.run("rm -r /usr/lib/wsl /dev/dxg")
    refused = lab.playbook(inventory, "site.yml")

    assert refused.changed == 0
    assert "shows no GPU" in refused.failures[-1]

    simulate_driver(host, card("rtx-4090"))

    assert lab.playbook(inventory, "site.yml", "--tags=server").rc == 0
    assert host.exists("/dev/nvidia-uvm")  # by our start commands, whatever the unit's PATH
