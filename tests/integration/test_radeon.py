"""A Radeon card beside an integrated GPU. Both are simulated, so no model is loaded here."""

from tests.lab import radeon

GIB = 2**30


def test_a_card_is_surveyed_and_its_server_is_held_to_it(lab):
    host = lab.start_host(**radeon.HOST_OPTIONS)
    radeon.simulate(host, vram_bytes=16 * GIB, used_bytes=GIB)

    run = lab.playbook(lab.inventory(host), "site.yml", "--skip-tags=models,verify")

    assert run.rc == 0
    assert "Radeon RX 7900 XTX (vulkan): 15.0 GiB usable" in run.output
    assert f"at {radeon.INTEGRATED} is not used" in run.output
    running = host.run("tr '\\0' '\\n' < /proc/$(systemctl show -P MainPID ollama)/environ").stdout
    assert {"OLLAMA_IGPU_ENABLE=0", "MESA_VK_DEVICE_SELECT=1002:744c!"} <= set(running.split())
    assert "NAVI31" in host.run("runuser --user ollama -- vulkaninfo --summary").stdout
    assert not host.exists("/etc/default/grub.d/zz-ollama-deploy.cfg")
