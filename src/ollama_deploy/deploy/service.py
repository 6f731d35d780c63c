"""How the server is run: its user, its sandbox and its firewall."""

import re
from typing import Literal

from ollama_deploy.deploy.ports import port_notes
from ollama_deploy.deploy.reach import Reach, choose_reach, link_notes
from ollama_deploy.deploy.storage import ChosenStore
from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory.bind import Bind
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.platforms import Platform
from ollama_deploy.survey import Survey


class Service(Frozen):
    user: str
    missing_groups: tuple[str, ...]
    sandbox: bool
    protect_system: Literal["strict", "full"]
    reach: Reach
    filter_system_calls: bool
    mount_point: str | None  # the service refuses to start without it
    firewall: bool
    allow_from: tuple[str, ...]
    published_port: str  # on the Docker route
    notes: tuple[str, ...]


def describe_service(
    survey: Survey, settings: Settings, platform: Platform, bind: Bind, store: ChosenStore
) -> Service:
    account = survey.account
    if settings.route == "native":
        reach = choose_reach(survey, store)
    else:
        reach = Reach(notes=link_notes(survey, store))
    writes_elsewhere = not reach.private_tmp or any(
        re.search("TMPDIR|CACHE_(HOME|DIR|PATH)", name)
        for name in (*survey.hand_set, *settings.environment)
    )
    spared = survey.unit_commands if settings.sandbox is None and settings.route == "native" else ()
    return Service(
        user=account.name,
        missing_groups=tuple(group for group in platform.groups if group not in account.groups),
        sandbox=not spared and settings.sandbox is not False,
        protect_system="full" if writes_elsewhere else "strict",
        reach=reach,
        # Without CAP_SYS_ADMIN, systemd 257 fails to start a filtered service as another user.
        filter_system_calls=survey.system.init_is_admin,
        mount_point=None if store.mount_point == "/" else store.mount_point,
        # Before Docker 28, a neighbour on the LAN can route to a port published on loopback.
        firewall=bool(settings.allow_from) or settings.route == "docker",
        allow_from=settings.allow_from,
        published_port=str(bind.port if bind.is_everywhere else bind),
        notes=tuple(
            f"The service is not sandboxed, since that might break your own {command}. "
            "ollama_sandbox: true confines it all the same."
            for command in spared[:1]
        )
        + reach.notes
        + port_notes(bind, survey.server.listeners),
    )
