"""Verify a gateway from the controller, as a client would meet it."""

import secrets
import ssl
import time
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ollama_deploy.deploy.tailoring import PLAIN_FOR_ANY_NAME
from ollama_deploy.errors import DeployError
from ollama_deploy.frozen import Frozen
from ollama_deploy.gateway import other_ways_in
from ollama_deploy.gateway.caller import GatewayAnswer, GatewayCaller, UnreachedError
from ollama_deploy.gateway.pools import Pool, pools
from ollama_deploy.gateway.roster import Roster
from ollama_deploy.inventory.bind import Bind

_SETTLE_SECONDS = 3.0  # for the gateway's health checks to see a host that has just stepped in
_REPLY_SECONDS = 10.0  # Any longer, and clients are queued ahead of us.
_REPLY_TOKENS = 4
_QUEUE_IS_FULL = "requests are waiting", "maximum pending requests"  # the gateway's, and Ollama's
_MANAGE: tuple[str, object] = "/api/copy", {}  # It names no model, so it can change nothing.
_SEE_LOG = "`journalctl -u ollama-gateway` on its host shows its log."


class OutsideView(Frozen):
    problems: tuple[str, ...]
    notes: tuple[str, ...]
    checked: tuple[str, ...]  # what was proved, in a few words each
    was_reached: bool

    @property
    def is_verified(self) -> bool:
        return self.was_reached and not self.problems


def verify_from_outside(
    roster: Roster,
    *,
    trust: Path | None,
    key: str | None,
    admin_key: str | None,
    gateway_host: str,
    addresses: Mapping[str, str],
    wants_reply: bool,
    own_bundle: str | None = None,
    ollama_ports: Mapping[str, int] | None = None,
    serving: Collection[str] | None = None,
    loaded: Mapping[str, Collection[str]] | None = None,
    may_be_unreachable: bool = False,
) -> OutsideView:
    """`trust` is ca.pem, or None with the user's `own_bundle`. One of the two keys may be None.

    `addresses` has each host's address from the controller, and `loaded` its loaded names. Only
    names that a host in `serving` has must answer; None is every host. With `wants_reply` a model
    is loaded if none is.
    """
    visit = _GatewayVisit(roster, GatewayCaller(roster, trust, own_bundle), key, admin_key)
    with ThreadPoolExecutor(64) as pool:
        is_here = pool.map(other_ways_in.is_this_machine, addresses.values())
        far = {h: at for (h, at), here in zip(addresses.items(), is_here, strict=True) if not here}
        doors = list(other_ways_in.host_doors(roster, far, ollama_ports or {}))
        tries = [pool.submit(door.is_open) for door in doors]
        address = visit.find(addresses.get(gateway_host), may_be_unreachable)
        if address:
            if own_bundle:
                visit.check_issuer()
            doors.append(other_ways_in.plain_http(address, roster.port))
            tries.append(pool.submit(doors[-1].is_open))
            if visit.check_keys():
                visit.check_reply(visit.check_names(serving), loaded or {}, wants_reply)
    opened = [door for door, tried in zip(doors, tries, strict=True) if tried.result()]
    for door in opened:  # An Ollama on a gateway that is no member is somebody else's.
        (visit.problems if door.is_ours else visit.notes).append(door.finding)
    if address and not opened:
        visit.checked.append("no other way in" if far else "no plain HTTP")
    return OutsideView(
        problems=tuple(visit.problems),
        notes=tuple(visit.notes),
        checked=tuple(visit.checked),
        was_reached=bool(address),
    )


class _GatewayVisit:
    def __init__(
        self, roster: Roster, caller: GatewayCaller, key: str | None, admin_key: str | None
    ) -> None:
        self._roster, self._caller, self._key, self._admin_key = roster, caller, key, admin_key
        self.problems: list[str] = []
        self.notes: list[str] = []
        self.checked: list[str] = []

    def find(self, address: str | None, may_fail: bool) -> str | None:
        """Where the right certificate is shown. No key is sent anywhere else."""
        name, url = self._roster.name, self._roster.url
        faults: list[DeployError] = []
        for self._caller.address in dict.fromkeys([name, address or name]):
            try:
                self._caller.shake_hands()
                break
            except DeployError as fault:
                faults.append(fault)
        else:
            self._report_not_found(faults, may_fail)
            return None
        self.checked.append(f"the certificate for {name}")
        if faults:
            self.notes.append(
                f"{url} does not lead to the gateway from this machine ({faults[0]}), so it was "
                f"verified at {address}. Clients need {name} to lead there."
            )
        return self._caller.address

    def _report_not_found(self, faults: list[DeployError], may_fail: bool) -> None:
        url, port, why = self._roster.url, self._roster.port, "; ".join(map(str, faults))
        if not isinstance(faults[-1], UnreachedError):
            self.problems.append(
                f"{url} does not show the gateway's certificate ({why}). Check the clocks of both "
                f"machines, and that nothing else answers on port {port} in the gateway's place."
            )
        elif may_fail:
            self.notes.append(
                f"The gateway was not verified from outside, since this machine cannot connect to "
                f"{url} ({why}). That is expected outside ollama_allow_from, or behind a jump host."
            )
        else:
            self.problems.append(
                f"This machine cannot connect to {url} ({why}). Open TCP port {port} in the "
                "cloud provider's firewall or security group, and in the host's own, as with "
                f"`ufw allow {port}/tcp`. If it must stay closed to this machine, list the "
                "clients' networks in ollama_allow_from."
            )

    def check_issuer(self) -> None:
        try:
            self._caller.shake_hands(ssl.create_default_context())
        except DeployError as error:
            self.notes.append(
                f"This machine does not trust the issuer of your certificate ({error}). If a "
                "public authority issued it, ollama_gateway_certificate needs the whole chain "
                "(fullchain.pem). Otherwise clients need your authority's certificate."
            )

    def check_keys(self) -> bool:
        """Whether a key lets us in."""
        for caller, key, status in (
            ("no key", None, 401),
            ("a wrong key", secrets.token_hex(24), 401),
            *[("an ordinary key on a management path", self._key, 403)] * bool(self._key),
        ):
            call = _MANAGE if status == 403 else ("/api/version", None)
            if (answer := self._caller.ask(*call, key=key)).status == status:
                self.checked.append(f"{status} for {caller}")
            else:
                self._fail(f"A request with {caller} got {answer}, where {status} is needed.")
        if self._admin_key:
            if (answer := self._caller.ask(*_MANAGE, key=self._admin_key)).status in (0, 401, 403):
                self._fail(f"A request with an admin key on a management path got {answer}.")
            else:
                self.checked.append("management with an admin key")
        if (answer := self._call("/api/tags")).status != 200:
            self._fail(f"A request with a valid key for /api/tags got {answer}.")
            return False
        listed = [row["name"] for row in answer.last.get("models", ())]
        if lost := [p.name for p in pools(self._roster.members) if not _is_among(p, listed)]:
            self._fail(f"The gateway's /api/tags does not list {', '.join(lost)}.")
        else:
            self.checked.append("the list of models")
        return True

    def check_names(self, serving: Collection[str] | None) -> list[Pool]:
        """Those that reach an Ollama."""
        every = pools(self._roster.members)
        needed = [serving is None or any(m.host in serving for m in p.members) for p in every]
        with ThreadPoolExecutor(8) as threads:
            answers = list(threads.map(self._show, every, needed))
        reached = []
        for pool, is_needed, answer in zip(every, needed, answers, strict=True):
            hosts = " or ".join(member.host for member in pool.members)
            if answer.status == 200 and "model_info" in answer.last:
                reached.append(pool)
            elif is_needed:
                ports = " or ".join(str(Bind(address=m.address, port=m.port)) for m in pool.members)
                self._fail(
                    f"{pool.name} does not reach Ollama on {hosts}: /api/show got {answer}. The "
                    f"gateway must be able to connect to {ports}, so check the firewalls between "
                    "them, and ollama_relay_address."
                )
            else:
                self.notes.append(
                    f"{pool.name} does not answer at the gateway. It is served only by {hosts}, "
                    "which this run did not verify."
                )
        if reached:
            self.checked.append(f"a host behind {len(reached)} of {len(every)} names")
        return reached

    def _show(self, pool: Pool, is_needed: bool) -> GatewayAnswer:
        deadline = time.monotonic() + _SETTLE_SECONDS * is_needed
        while (answer := self._call("/api/show", {"model": pool.name})).status in (502, 503):
            if time.monotonic() >= deadline:
                break
            time.sleep(0.2)
        return answer

    def check_reply(
        self, reached: list[Pool], loaded: Mapping[str, Collection[str]], may_load: bool
    ) -> None:
        """A load could evict a client's model, and the gateway may choose any host of a pool."""
        running = self._call("/api/ps").last.get("models") or ()  # of one host, we know not which

        def is_loaded(pool: Pool) -> bool:
            contexts = [r.get("context_length") for r in running if _is_among(pool, [r["name"]])]
            if contexts and len(pool.seats) == 1:  # Our request would undo a client's own num_ctx.
                return pool.context in contexts
            return all(_is_among(pool, loaded.get(member.host, ())) for member in pool.members)

        ready = list(filter(is_loaded, reached))
        if not (choices := ready or (reached if may_load else [])):
            return
        pool = min(choices, key=lambda p: (_embeds(p), p.model.listing.get("size", 0)))
        load_seconds = 0 if ready else max(model.load_seconds for _, model in pool.seats)
        answer = self._call(*_question(pool), seconds=_REPLY_SECONDS + load_seconds)
        if answer.status == 200 and _embeds(pool) and any(answer.last.get("embeddings") or ()):
            self.checked.append(f"an embedding from {pool.name}")
        elif answer.status == 200 and answer.is_streamed and answer.last.get("done"):
            self.checked.append(f"a streamed reply from {pool.name}")
        elif answer.is_late or any(sign in answer.text for sign in _QUEUE_IS_FULL):
            self.notes.append(
                f"No reply was taken through the gateway, since {pool.name} is busy or slow. Our "
                f"request got {answer}."
            )
        elif answer.status == 200 and answer.last.get("done"):
            self._fail(f"The reply from {pool.name} came in one piece, and was not streamed.")
        else:
            self._fail(f"{pool.name} gave no whole reply through the gateway: {answer}.")

    def _fail(self, finding: str) -> None:
        self.problems.append(f"{finding} {_SEE_LOG}")

    def _call(self, path: str, body: object = None, seconds: float = 0) -> GatewayAnswer:
        return self._caller.ask(path, body, key=self._key or self._admin_key, seconds=seconds)


def _is_among(pool: Pool, names: Iterable[str]) -> bool:
    """Not by parsing, since another program's name may be one that no plan could have."""
    spellings = {pool.name.lower(), pool.name.lower().removesuffix(":latest")}
    return not spellings.isdisjoint(map(str.lower, names))


def _embeds(pool: Pool) -> bool:
    return "embedding" in pool.capabilities


def _question(pool: Pool) -> tuple[str, dict[str, Any]]:
    """It names no context and no keep-alive, either of which would change what is loaded."""
    if _embeds(pool):
        return "/api/embed", {"model": pool.name, "input": "Is it working?"}
    options = PLAIN_FOR_ANY_NAME["options"] | {"num_predict": _REPLY_TOKENS, "temperature": 0}
    request = {"model": pool.name, "prompt": "Count to ten.", "context": [], "options": options}
    return "/api/generate", PLAIN_FOR_ANY_NAME | request
