"""Whatever a host's owner has set aside or capped is not ours to plan, nor what it has not got."""

from ollama_deploy.deploy.record import machine_digest, read_record
from ollama_deploy.inventory.meaning import count, trimmed
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.platforms import Platform
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.survey import Survey
from ollama_deploy.units import GIB, MIB, format_bytes

SERVER_BYTES = GIB  # of a cap, for the server and its runners themselves; at most a quarter
USUAL_FIT_TARGET_MIB = 1024  # llama.cpp's, which every plan leaves free
OVERHEAD, FIT_TARGET = "OLLAMA_GPU_OVERHEAD", "LLAMA_ARG_FIT_TARGET"

Limited = tuple[Hardware, list[str]]


def within_limits(platform: Platform, survey: Survey, settings: Settings) -> Platform:
    """Its notes name each limit, and a plan and a refusal both print them."""
    for limit in (_less_set_aside, _under_cap, _less_gpu_margin, _under_ceiling):
        hardware, notes = limit(platform.hardware, survey, settings)
        platform = platform.replace(hardware=hardware, notes=(*platform.notes, *notes))
    return platform


def _less_set_aside(hardware: Hardware, survey: Survey, settings: Settings) -> Limited:
    pools = survey.memory.set_aside
    untaken_bytes = sum(max(pool.size_bytes - pool.taken_bytes, 0) for pool in pools)
    return hardware.replace(
        ram_reserve_bytes=hardware.ram_reserve_bytes + sum(pool.size_bytes for pool in pools),
        ram_held_bytes=hardware.ram_held_bytes + untaken_bytes,
    ), [f"{format_bytes(pool.size_bytes)} of RAM is set aside for {pool.use}." for pool in pools]


def _under_cap(hardware: Hardware, survey: Survey, settings: Settings) -> Limited:
    """MemoryHigh= counts too: beyond it the kernel throttles the server to a crawl."""
    offered_bytes = hardware.ram_bytes - hardware.ram_reserve_bytes
    caps = [
        cap
        for cap in survey.memory_caps.get(settings.route, ())
        if _for_models(cap.size_bytes) < offered_bytes
    ]
    if not caps:
        return hardware, []
    left_bytes = _for_models(min(cap.size_bytes for cap in caps))
    named = (f"{cap.setting}={format_bytes(cap.size_bytes)} on {cap.unit}" for cap in caps)
    return hardware.replace(ram_cap_bytes=left_bytes), [
        f"Models get at most {format_bytes(left_bytes)} of RAM, because of {' and '.join(named)}. "
        "For more, raise that with `systemctl edit`."
    ]


def _for_models(cap_bytes: int) -> int:
    return cap_bytes - min(SERVER_BYTES, cap_bytes // 4)


def _less_gpu_margin(hardware: Hardware, survey: Survey, settings: Settings) -> Limited:
    """Each release obeys only one of the two variables, but either shows what the owner wants."""
    given = {
        name: trimmed(settings.environment.get(name) or survey.hand_set_value(name) or "")
        for name in (OVERHEAD, FIT_TARGET)
    }
    # The engine may number the cards in another order, so each gets the largest of a list.
    target_mib = max(map(count, given[FIT_TARGET].split(",")))
    margin_bytes, name = max(
        (count(given[OVERHEAD]), OVERHEAD), ((target_mib - USUAL_FIT_TARGET_MIB) * MIB, FIT_TARGET)
    )
    if not (margin_bytes and hardware.gpus):
        return hardware, []
    gpus = [g.replace(total_bytes=max(g.total_bytes - margin_bytes, 0)) for g in hardware.gpus]
    source = "ollama_environment" if name in settings.environment else survey.hand_set[name].file
    return hardware.replace(gpus=tuple(gpus)), [
        f"{name}={given[name]} (from {source}) takes {format_bytes(margin_bytes)} of each GPU "
        "out of the plan."
    ]


def _under_ceiling(hardware: Hardware, survey: Survey, settings: Settings) -> Limited:
    """It goes with the hardware, and with the last of any models that may have caused it."""
    ceiling = record.ceiling if (record := read_record(survey)) else None
    if not ceiling or settings.forget_overflow or ceiling.machine != machine_digest(hardware):
        return hardware, []
    if ceiling.models and not any(model.name in ceiling.models for model in settings.models):
        return hardware, []
    sizes = [f"{format_bytes(sum(ceiling.gpu_bytes))} of GPU memory"] if ceiling.gpu_bytes else []
    sizes += [] if ceiling.ram_bytes is None else [f"{format_bytes(ceiling.ram_bytes)} of RAM"]
    return hardware.replace(ceiling=ceiling), [
        f"A larger plan overflowed on this host, so models get at most {' and '.join(sizes)}. "
        "Once the cause is gone, run with -e ollama_forget_overflow=true."
    ]
