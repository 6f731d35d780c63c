"""The limit on the RAM that the GPU may take, and other people's boot options that bear on it."""

from collections.abc import Iterator
from typing import NamedTuple

from ollama_deploy.errors import DeployError
from ollama_deploy.platforms.amdgpu.facts import PAGE_BYTES, Amd, Boot, Change, HandSetOption
from ollama_deploy.sizing.machines import tuned_gtt_bytes
from ollama_deploy.units import GIB, MIB, format_bytes

TTM = "ttm.pages_limit"
AMDTTM = "amdttm.pages_limit"
GTTSIZE = "amdgpu.gttsize"


class Limit(NamedTuple):
    size_bytes: int  # once the options are in effect
    options: tuple[str, ...] = ()  # none if the limit is left as it is
    exact: bool = False  # the inventory set it, so a higher limit must be lowered


def choose(amd: Amd, asked_bytes: int | None, ram_bytes: int, carve_out_bytes: int) -> Limit:
    if asked_bytes and asked_bytes > ram_bytes:
        raise DeployError(
            f"ollama_gtt_size is {format_bytes(asked_bytes)}, but Linux has only "
            f"{format_bytes(ram_bytes)} of RAM, beside a BIOS carve-out of "
            f"{format_bytes(carve_out_bytes)}. Lower it, or leave it out."
        )
    # Keep the last request if it is within 1 GiB: MemTotal shifts with every kernel.
    tuned_bytes, last_bytes = tuned_gtt_bytes(ram_bytes), _requested_bytes(amd.boot)
    is_near = last_bytes and abs(tuned_bytes - last_bytes) <= GIB
    size_bytes = asked_bytes or (last_bytes if is_near else tuned_bytes)
    names = (TTM, AMDTTM) if amd.amdttm_pages else (TTM,)
    is_hand_set = any(option.name == names[-1] for option in amd.boot.hand_set)
    tuned_by_hand = is_hand_set and amd.limit_bytes >= size_bytes and not last_bytes
    # The two pools do not add up, and the kernel's own limit is half of RAM.
    gains_nothing = size_bytes <= max(carve_out_bytes, ram_bytes // 2)
    if not asked_bytes and (tuned_by_hand or gains_nothing):
        return Limit(min(amd.limit_bytes, ram_bytes))
    pages = size_bytes // PAGE_BYTES
    return Limit(
        min(pages * PAGE_BYTES, _gttsize_bytes(amd.boot) or size_bytes),
        tuple(f"{name}={pages}" for name in names),
        exact=asked_bytes is not None,
    )


def changes(limit: Limit, amd: Amd) -> Iterator[Change]:
    surplus_bytes = amd.limit_bytes - limit.size_bytes
    if not limit.options or abs(surplus_bytes) < MIB or (surplus_bytes > 0 and not limit.exact):
        return
    options = " ".join(limit.options)
    if not amd.boot.has_grub:
        cause = f"Add {options} to the kernel's command line in your boot loader, and reboot."
    elif set(limit.options) <= set(amd.boot.command_line):
        cause = (
            f"The kernel was given {options}, so something overrides it: see "
            "`journalctl -k | grep -i gtt`, and look for amdgpu.gttsize and amdgpu-dkms."
        )
    else:
        cause = (
            f"/proc/cmdline lacks {options}. Check that this system's GRUB is the one that boots "
            "it, run `update-grub`, and reboot."
        )
    yield Change(
        f"a GPU memory limit of {format_bytes(limit.size_bytes)}",
        f"The limit is still {format_bytes(amd.limit_bytes)}. {cause} To plan for the present "
        f"limit instead, set ollama_gtt_size: {amd.limit_bytes // MIB}MiB.",
    )


def notes(limit: Limit, amd: Amd) -> Iterator[str]:
    for option in _hand_set(amd.boot):
        if effect := _effect(option, limit, amd):
            yield f"{option.name}={option.value}, in {option.file}, {effect}"
    if amd.amdttm_pages:
        yield "amdgpu-dkms is loaded. AMD advises the kernel's own driver on this chip: remove it."


def _effect(option: HandSetOption, limit: Limit, amd: Amd) -> str | None:
    if option.name == GTTSIZE:
        cap_bytes = _gttsize_bytes(amd.boot)
        if cap_bytes and cap_bytes <= limit.size_bytes:
            return (
                f"is deprecated, and holds the GPU to {format_bytes(cap_bytes)} whatever {TTM} "
                "says. Remove it and reboot."
            )
        return f"is deprecated, and gives the GPU nothing beyond {TTM}. Remove it."
    if option.name == AMDTTM and not amd.amdttm_pages:
        return "does nothing without amdgpu-dkms. Remove it."
    if not limit.options or f"{option.name}={option.value}" in limit.options:
        return None
    return f"is left as it is, but {limit.options[0]} overrides it. ollama_gtt_size chooses that."


def _requested_bytes(boot: Boot) -> int:
    ours = boot.request.options if boot.request else ()
    return int(dict(word.partition("=")[::2] for word in ours).get(TTM, 0)) * PAGE_BYTES


def _gttsize_bytes(boot: Boot) -> int | None:
    """The cap that amdgpu.gttsize sets, if any. Its default, -1, sets none."""
    values = [option.value for option in _hand_set(boot) if option.name == GTTSIZE]
    return int(values[-1]) * MIB if values and values[-1].isdecimal() else None


def _hand_set(boot: Boot) -> list[HandSetOption]:
    """Those in files, and any that reached the kernel by a way that the survey does not know."""
    in_files = {option.name for option in boot.hand_set}
    ours = boot.request.options if boot.request else ()
    theirs = (word.partition("=") for word in boot.command_line if word not in ours)
    running = {name.replace("-", "_"): value for name, _, value in theirs}  # as the kernel reads it
    found = [option for option in boot.hand_set if option.name in (TTM, AMDTTM, GTTSIZE)]
    unfiled = [name for name in (GTTSIZE, AMDTTM) if name in running and name not in in_files]
    return found + [HandSetOption(name=name, value=running[name]) for name in unfiled]
