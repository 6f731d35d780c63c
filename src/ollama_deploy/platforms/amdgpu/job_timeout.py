"""How long amdgpu lets one GPU job run before it resets the GPU.

A batch deep in a long prompt can outlast the 2 s that recent kernels allow.
"""

from collections.abc import Iterator

from ollama_deploy.platforms.amdgpu.facts import Boot, Change, HandSetOption

NAME = "amdgpu.lockup_timeout"
# Recent kernels apply a lone value to every queue. Older ones apply it to all but the compute
# queue, which has 60 s there already. So Vulkan's queue gets the same time on both.
SECONDS = 60
OPTION = f"{NAME}={SECONDS * 1000}"
_AMPLE_MILLISECONDS = 20_000  # the least that is reported to help


def options(boot: Boot) -> tuple[str, ...]:
    return () if _hand_set(boot) else (OPTION,)


def changes(boot: Boot) -> Iterator[Change]:
    if options(boot) and _running(boot) != OPTION:
        yield Change(
            f"a GPU job timeout of {SECONDS} s",
            f"A long prompt may reset the GPU until the boot loader passes {OPTION}.",
            optional=True,
        )


def notes(boot: Boot) -> Iterator[str]:
    if (found := _hand_set(boot)) and not _is_ample(found.value):
        yield (
            f"{NAME}={found.value}, in {found.file}, is left as it is, but a long prompt may "
            f"outlast it and reset the GPU. Raise it to {SECONDS * 1000}."
        )


def _hand_set(boot: Boot) -> HandSetOption | None:
    if in_files := [option for option in boot.hand_set if option.name == NAME]:
        return in_files[-1]
    # Our own value stays on the command line after an uninstall, until the next boot.
    if (running := _running(boot)) not in (None, OPTION):
        return HandSetOption(name=NAME, value=str(running).partition("=")[2])
    return None


def _running(boot: Boot) -> str | None:
    """The kernel takes a dash in a name for an underscore, and the last of a name wins."""
    words = (word.replace("lockup-timeout", "lockup_timeout") for word in boot.command_line[::-1])
    return next((word for word in words if word.startswith(f"{NAME}=")), None)


def _is_ample(value: str) -> bool:
    """A list is GFX,Compute,SDMA,Video. Zero keeps the default, and a negative is unlimited.

    >>> [_is_ample(value) for value in ("20000", "-1", "0", "2000,60000", "60000,2000,0,0")]
    [True, True, False, True, False]
    """
    compute = value.split(",")[:2][-1]
    return compute.startswith("-") or (compute.isdecimal() and int(compute) >= _AMPLE_MILLISECONDS)
