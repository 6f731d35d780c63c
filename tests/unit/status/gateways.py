"""What the playbook reports of a simulated gateway, whose certificates are real."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ed25519

from ollama_deploy.gateway.certificates import to_pem

URL, CA_FILE = "https://llm.example:8443", "/my $HOME/it's: ca.pem"
SETTINGS = {"name": "llm.example", "port": 8443, "allow_from": []}
SETTINGS |= {"clients": ["ci", "laptop"], "admins": ["ops"]}


def certificate(days):
    key, end = ed25519.Ed25519PrivateKey.generate(), datetime.now(UTC) + timedelta(days)
    name = x509.Name.from_rfc4514_string("CN=llm.example")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, end - timedelta(900), end)
    return to_pem(builder.sign(key, None))


def seat(name="coder:fit", context=65536, **changes):
    model = {"name": name, "tag": "a:b", "weights": f"sha256:{'a' * 64}", "quant": "Q8_0"}
    model |= {"context": context, "slots": 2, "load_seconds": 600}
    return model | {"capabilities": ["completion", "tools"], **changes}


def member(host, *models, **changes):
    found = {"host": host, "address": f"{host}.example", "port": 11443, "version": "0.40.16"}
    return found | {"models": list(models or [seat()]), **changes}


def roster(*members, **changes):
    return {"format": 1, **SETTINGS, "authority": "f" * 64, "members": list(members), **changes}


def inspected(*members, answers=None, stored=None, proxy=None, **changes):
    """`answers` are laid over those of serving relays, and `stored` over the roster."""
    asked = {m["host"]: {"address": m["address"], "member": m, "health": 200} for m in members}
    for host, answer in (answers or {}).items():
        asked[host] = answer if "error" in answer else asked[host] | answer
    seen = {"installed": True, "active": True, "stored": roster(*members, **stored or {})}
    seen["certificates"] = {"server.pem": certificate(400), "client.pem": certificate(400)}
    return {
        **{"host": "gw", "failure": None, "ca_file": CA_FILE, "changed": False},
        **{"inventory_members": list(asked), "wanted": SETTINGS, "keys_differ": False},
        "proxy": seen | {"servers": {}, "members": asked, **(proxy or {})},
        **changes,
    }


ABSENT = {"installed": False, "active": False, "stored": None, "certificates": {}}
UNREACHABLE = {"host": "gw", "failure": "No SSH connection."}
