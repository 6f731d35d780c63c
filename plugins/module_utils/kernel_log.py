"""What the kernel has logged, and its count of the processes that it killed for want of memory."""

from .system import attempt, read_text


def kernel_log(boot: str = "0") -> str:
    command = ("journalctl", "_TRANSPORT=kernel", f"--boot={boot}", "--quiet", "--output=cat")
    return attempt(*command).stdout or (attempt("dmesg").stdout if boot == "0" else "")


def count_oom_kills() -> int:
    return int(read_text("/proc/vmstat").partition("oom_kill ")[2].partition("\n")[0] or 0)


def oom_kills_since(earlier_count: int) -> list[str]:
    """The kernel's line on each, or "" where its log is closed to us, as in a container."""
    count = count_oom_kills() - earlier_count
    lines = kernel_log().splitlines() if count else []
    return ([""] * count + [line for line in lines if "Killed process" in line])[-count:]
