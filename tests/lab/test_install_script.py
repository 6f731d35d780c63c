"""The stand-in install script must be as dangerous as the official one."""

from tests.lab import CURRENT_VERSION, NEXT_VERSION, PREVIOUS_VERSION

LIBRARIES = "/usr/local/lib/ollama"
DRIVER_MARKER = "/var/lib/lab-nvidia-driver-installed"


def install(lab, host, version=CURRENT_VERSION):
    command = f"curl -fsS {lab.server.install_script_url} | OLLAMA_VERSION={version} sh"
    return host.run(command, check=False)


def simulate_gpu(host, vendor_id, name):
    lspci = f'#!/bin/sh\n[ "$2" = {vendor_id}: ] && echo {name}\n'
    host.write("/usr/bin/lspci", lspci, mode=0o755)
    host.run("systemctl reset-failed ollama")  # Five starts in ten seconds is systemd's limit.


def test_it_deletes_the_libraries_before_it_asks_for_zstd(lab):
    host = lab.start_host(zstd=False)
    host.write(f"{LIBRARIES}/library.so", "")
    result = install(lab, host)
    assert result.returncode == 1
    assert "zstd" in result.stdout
    assert not host.exists(f"{LIBRARIES}/library.so")


def test_it_installs_the_version_asked_for_even_a_broken_one(lab, host):
    host.install_ollama(lab.server.install_script_url, PREVIOUS_VERSION)
    assert host.api("/api/version") == {"version": PREVIOUS_VERSION}

    assert install(lab, host, "9.9.9").returncode == 2
    assert host.run(f"ls {LIBRARIES}").stdout == ""

    lab.server.mirror.publish_broken(NEXT_VERSION)
    result = install(lab, host, NEXT_VERSION)
    assert result.returncode == 0
    assert "# 100.0%" in result.stderr  # curl's bar, from which the playbook reads progress.
    host.wait_until("journalctl --unit=ollama | grep -q 'broken on purpose'")


def test_it_acts_on_the_gpu_that_it_finds(lab, ollama_host):
    simulate_gpu(ollama_host, "1002", "AMD")
    assert install(lab, ollama_host).returncode == 0
    assert ollama_host.exists(f"{LIBRARIES}/rocm")
    assert not ollama_host.exists(DRIVER_MARKER)

    simulate_gpu(ollama_host, "10de", "NVIDIA")
    assert install(lab, ollama_host).returncode == 0
    assert ollama_host.exists(DRIVER_MARKER)
