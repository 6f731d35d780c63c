"""A block device meant for the models: what it holds, and mounting it without destroying that."""

import os
from pathlib import Path

from .jobs import Job
from .system import Facts, HostError, attempt, read_text, run, write_file

FSTAB = Path("/etc/fstab")
OPTIONS = "defaults,nofail,nodev,nosuid,x-systemd.device-timeout=30s"
REPLACED = "# replaced by ollama-deploy: "
NOTHING_FOUND = 2  # blkid's status for a device with no signature
SAMPLE_BYTES = 4 << 20  # enough to refuse most such devices before anything is changed


def volume_facts(device: str, mount_point: str) -> Facts:
    if not Path(device).is_block_device():
        return {"exists": False}
    # --probe reads the device itself; the default is a cache that outlives a swapped disk.
    probed = attempt("blkid", "--probe", "--output", "export", device)
    signature = dict(line.split("=", 1) for line in probed.stdout.splitlines() if "=" in line)
    try:
        with open(device, "rb") as file:
            start = file.read(SAMPLE_BYTES)
            size = file.seek(0, os.SEEK_END)
    except OSError as error:
        raise HostError(f"Cannot read the volume {device}: {error.strerror}.") from error
    target = Path(mount_point)
    mounted = target.is_mount() and target.stat().st_dev == os.stat(device).st_rdev
    unsigned = probed.returncode == NOTHING_FOUND and not probed.stdout
    unknown = "data of an unknown kind" if unsigned and start.strip(b"\0") else ""
    holds = signature.get("TYPE") or signature.get("PTTYPE") or probed.stdout.strip() or unknown
    return {
        "exists": True,
        "size_bytes": size,
        "unsigned": unsigned and not unknown,
        "filesystem": signature.get("TYPE") if signature.get("USAGE") == "filesystem" else None,
        "holds": holds,
        "uuid": signature.get("UUID"),
        "mounted": mounted,
        "mount_point_in_use": not mounted and (target.is_mount() or any(target.glob("*"))),
    }


def mount_volume(job: Job, device: str, mount_point: str, allow_format: bool) -> None:
    """By UUID and with `nofail` in /etc/fstab, so that a missing volume does not block the boot."""
    volume = volume_facts(device, mount_point)
    if not volume.get("filesystem"):
        if not job.will(f"format {device} and mount it"):
            return
        _format_if_blank(job, device, volume, allow_format)
        volume = volume_facts(device, mount_point)
    before = read_text(FSTAB)
    if (after := _with_entry(before, volume, mount_point)) != before:
        # Only our line: other entries may hold passwords.
        job.diffs.append({"prepared": f"{FSTAB}: + {after.splitlines()[-1]}"})
        if job.will(f"add the volume to {FSTAB}"):
            _write_fstab(after)
    if not volume["mounted"] and job.will(f"mount {device} at {mount_point}"):
        Path(mount_point).mkdir(parents=True, exist_ok=True)
        run("mount", "-t", volume["filesystem"], "-o", OPTIONS, device, mount_point)


def unmount_volume(job: Job, device: str, mount_point: str) -> None:
    lines = read_text(FSTAB).splitlines(keepends=True)
    kept = [line.removeprefix(REPLACED) for line in lines if f" {OPTIONS} " not in line]
    if kept != lines and job.will(f"take the volume out of {FSTAB}"):
        # If it was the user's own line that ours replaced, the volume is theirs to keep mounted.
        ours_alone = not any(line.startswith(REPLACED) for line in lines)
        if ours_alone and volume_facts(device, mount_point).get("mounted"):
            run("umount", mount_point)
        _write_fstab("".join(kept))


def _format_if_blank(job: Job, device: str, volume: Facts, allowed: bool) -> None:
    """Reads the whole device: data with no signature is still somebody's data."""
    if not (allowed and volume.get("unsigned")):
        raise HostError(f"{device} has no filesystem, and may not be formatted.")
    with open(device, "rb") as file:
        for chunk in job.chunks(f"checking that {device} is blank", file, volume["size_bytes"]):
            if chunk != bytes(len(chunk)):
                offset = file.tell() - len(chunk.lstrip(b"\0"))
                raise HostError(
                    f"{device} has no filesystem but holds data, from byte {offset}, so it was not "
                    f"formatted. If that data is not wanted, run `mkfs.ext4 {device}` yourself."
                )
    run("mkfs.ext4", "-q", "-m", "0", "-L", "ollama-models", device, timeout=None)
    # systemd may unmount a device whose UUID udev has not announced yet.
    attempt("udevadm", "settle", "--timeout=30")


def _with_entry(fstab: str, volume: Facts, mount_point: str) -> str:
    """An entry that already mounts this volume there without blocking boot is left alone."""
    target, source = mount_point.replace(" ", r"\040"), f"UUID={volume['uuid']}"
    kept = []
    for line in fstab.splitlines():
        fields = line.split()
        if line.lstrip().startswith("#") or fields[1:2] != [target]:
            kept.append(line)
        elif fields[0] == source and "nofail" in line:
            return fstab
        else:
            kept += [] if OPTIONS in line else [f"{REPLACED}{line}"]
    return "\n".join([*kept, f"{source} {target} {volume['filesystem']} {OPTIONS} 0 2", ""])


def _write_fstab(text: str) -> None:
    write_file(FSTAB, text, FSTAB.stat().st_mode & 0o777 if FSTAB.exists() else 0o644)
    run("systemctl", "daemon-reload")
