"""Stand-ins for Ubuntu's driver packages, for Docker and for NVIDIA's signed apt repository.

apt and dpkg are real. The packages hold only the few scripts that the roles call.
"""

import hashlib
import tempfile
from email.utils import formatdate
from pathlib import Path

from tests.lab.commands import run
from tests.lab.nvidia import smi

TOOLKIT_URL = "http://127.0.0.1:8000"
UBUNTU = 'ID=ubuntu\nVERSION_ID="24.04"\nPRETTY_NAME="Ubuntu 24.04 (simulated)"\n'
# The new driver answers only after a reboot, as one does that replaces a loaded module.
LOAD_AT_BOOT = "C+ /run/nvidia-smi.json - - - - /usr/share/nvidia-smi.json\n"
KERNEL_MODULE = "linux-modules-nvidia-580-server-generic"
# While this file exists, ubuntu-drivers prints it and installs nothing. Like the real one, it
# exits 0 whatever happens.
DRIVERS_COMPLAINT = "/etc/ubuntu-drivers-complaint"
UBUNTU_DRIVERS = f"""#!/bin/sh
echo "$*" >> /var/log/ubuntu-drivers
cat {DRIVERS_COMPLAINT} 2>/dev/null && exit 0
apt-get install --yes {KERNEL_MODULE} || exit 0
cat > /run/nvidia-smi.json <<'END'
{smi.state(**smi.MISMATCH)}
END
ln -sf /run/nvidia-smi.json /usr/bin/nvidia-smi.json
"""
UBUNTU_PACKAGES = {
    "ubuntu-drivers-common": {"usr/bin/ubuntu-drivers": UBUNTU_DRIVERS},
    KERNEL_MODULE: {},
    "nvidia-utils-580-server": {
        "usr/share/nvidia-smi.json": smi.state(smi.card("l40s")),
        "usr/lib/tmpfiles.d/nvidia.conf": LOAD_AT_BOOT,
    },
    "docker.io": {
        "usr/bin/docker": "#!/bin/sh\n",
        # Like dockerd, it does not start if its file repeats an option of its command line.
        "usr/lib/systemd/system/docker.service": (
            "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=sh -c "
            "'! { test -e /run/docker-has-exec-opt && grep exec-opts /etc/docker/daemon.json; }'\n"
        ),
    },
    "docker-compose-v2": {},
    "nftables": {},
    "zstd": {},
}
TOOLKIT_PACKAGES = {
    "nvidia-container-toolkit": {
        "usr/bin/nvidia-ctk": (
            "#!/usr/bin/python3\nimport json, pathlib\n"
            "file = pathlib.Path('/etc/docker/daemon.json')\n"
            "runtimes = {'nvidia': {'path': 'nvidia-container-runtime'}}\n"
            "file.write_text(json.dumps(json.loads(file.read_text()) | {'runtimes': runtimes}))\n"
        )
    }
}


def build_repositories(root: Path) -> None:
    """`root/ubuntu` is unsigned; `root/toolkit` has the layout and the signature of NVIDIA's."""
    _build(root / "ubuntu", UBUNTU_PACKAGES)
    architecture = run("dpkg", "--print-architecture").stdout.strip()
    folder = root / "toolkit/stable/deb" / architecture
    _build(folder, TOOLKIT_PACKAGES)
    with tempfile.TemporaryDirectory() as home:
        gpg = ("gpg", "--homedir", home, "--batch", "--passphrase=", "--armor")
        try:
            run(*gpg, "--quick-generate-key", "lab", "ed25519", "sign")
            run(*gpg, "--output", root / "toolkit/gpgkey", "--export")
            run(*gpg, "--output", folder / "InRelease", "--clearsign", folder / "Release")
        finally:
            run("gpgconf", "--homedir", home, "--kill", "gpg-agent")


def _build(folder: Path, packages: dict[str, dict[str, str]]) -> None:
    folder.mkdir(parents=True)
    index = ""
    for name, files in packages.items():
        control = (
            f"Package: {name}\nVersion: 1\nArchitecture: all\n"
            "Maintainer: lab\nDescription: simulated\n"
        )
        with tempfile.TemporaryDirectory() as tree:
            Path(tree).chmod(0o755)
            for path, text in (files | {"DEBIAN/control": control}).items():
                file = Path(tree, path)
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(text)
                file.chmod(0o755 if text.startswith("#!") else 0o644)
            run("dpkg-deb", "--root-owner-group", "-Zgzip", "--build", tree, folder / f"{name}.deb")
        digest, size = _measure(folder / f"{name}.deb")
        index += f"{control}Filename: ./{name}.deb\nSize: {size}\nSHA256: {digest}\n\n"
    (folder / "Packages").write_text(index)
    digest, size = _measure(folder / "Packages")
    release = f"Date: {formatdate(usegmt=True)}\nSHA256:\n {digest} {size} Packages\n"
    (folder / "Release").write_text(release)


def _measure(file: Path) -> tuple[str, int]:
    return hashlib.sha256(file.read_bytes()).hexdigest(), file.stat().st_size
