"""The user's certificate files, as a simulated public authority would hand them out."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption,
    Encoding,
    NoEncryption,
    PrivateFormat,
)
from cryptography.x509.oid import ExtendedKeyUsageOID

from ollama_deploy.errors import BadInputError
from ollama_deploy.gateway.certificates import general_name, to_pem
from ollama_deploy.gateway.own_certificate import MAX_FILE_BYTES, own_name, read_own_bundle

NAME = "llm.example.com"


class Issued(NamedTuple):
    certificate: x509.Certificate
    private: ec.EllipticCurvePrivateKey

    @property
    def pem(self):
        return to_pem(self.certificate)

    @property
    def key(self):
        return to_pem(self.private)


def issued(title, by=None, names=(), days=(-1, 90), key=None, usage=None):
    key, subject = (
        key or ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string(f"CN={title}"),
    )
    start, end = (datetime.now(UTC) + timedelta(days=n) for n in days)
    builder = x509.CertificateBuilder(
        by.certificate.subject if by else subject, subject, key.public_key(), 1
    )
    builder = builder.not_valid_before(start).not_valid_after(end)
    if names:
        builder = builder.add_extension(
            x509.SubjectAlternativeName(map(general_name, names)), False
        )
    if usage:
        builder = builder.add_extension(x509.ExtendedKeyUsage([usage]), False)
    return Issued(builder.sign(by.private if by else key, SHA256()), key)


def leaf(*names, **options):
    return issued("leaf", MIDDLE, names or [NAME], **options)


def pair(made):
    return made.pem, made.key


ROOT = issued("root")
MIDDLE = issued("middle", ROOT)
STALE = issued("middle", ROOT, days=(-9, -1))
LEAF = leaf()
CHAIN = LEAF.pem + MIDDLE.pem + ROOT.pem


@pytest.fixture
def saved(tmp_path):
    def save(certificate, key):
        for name, data in (("cert.pem", certificate), ("key.pem", key or "")):
            (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return {"certificate": "cert.pem", "key": key and "key.pem", "folders": [str(tmp_path)]}

    return save


def key_as(form, encryption):
    return LEAF.private.private_bytes(Encoding.PEM, form, encryption)


def short(value):
    return value if isinstance(value, str) and "\n" not in value else ""


@pytest.mark.parametrize(
    ("certificate", "key"),
    [
        (CHAIN, LEAF.key),
        (LEAF.key + CHAIN, None),
        (CHAIN + LEAF.key, CHAIN + LEAF.key),
        (ROOT.pem + MIDDLE.pem + LEAF.pem, LEAF.key),
        (STALE.pem + CHAIN + MIDDLE.pem + issued("unrelated").pem, LEAF.key),
        ("\ufeff" + CHAIN.replace("\n", "\r\n"), LEAF.key.replace("\n", " \r\n  ")),
        (CHAIN.encode("utf-16"), LEAF.key.encode("utf-16")),
        (LEAF.pem.strip() + MIDDLE.pem.strip() + ROOT.pem, LEAF.key.strip()),
        ("Bag Attributes\n" + CHAIN, key_as(PrivateFormat.TraditionalOpenSSL, NoEncryption())),
    ],
    ids=short,
)
def test_files_as_people_save_them_give_one_bundle(saved, certificate, key):
    assert read_own_bundle(name=NAME, **saved(certificate, key)) == CHAIN + LEAF.key


@pytest.mark.parametrize(
    ("certificate", "key", "message"),
    [
        (LEAF.key, CHAIN, "are swapped"),
        (CHAIN, None, "holds no private key"),
        (CHAIN, CHAIN, "holds no private key"),
        (LEAF.key, None, "holds no certificate"),
        (LEAF.certificate.public_bytes(Encoding.DER), LEAF.key, "-inform der"),
        (LEAF.pem[:90] + LEAF.pem[150:], LEAF.key, "certificate in .* is damaged"),
        (CHAIN, LEAF.key[:50] + LEAF.key[70:], "key in .* is damaged"),
        (CHAIN, key_as(PrivateFormat.PKCS8, BestAvailableEncryption(b"x")), "is encrypted"),
        (
            CHAIN,
            key_as(PrivateFormat.TraditionalOpenSSL, BestAvailableEncryption(b"x")),
            "is encrypted",
        ),
        (CHAIN, "$ANSIBLE_VAULT;1.1;AES256\n", "encrypted with ansible-vault"),
        (CHAIN, leaf().key, "does not match"),
        (*pair(leaf(days=(-9, -1))), "expired on"),
        (*pair(leaf(days=(1, 9))), "not valid until"),
        (LEAF.pem + STALE.pem, LEAF.key, "CN=middle, in the chain .* expired"),
        (*pair(leaf("example.com", "*.com")), "is for example.com, .*does not cover"),
        (*pair(issued(NAME)), "has no subjectAltName"),
        (*pair(leaf(usage=ExtendedKeyUsageOID.CLIENT_AUTH)), "not for a server"),
        (*pair(leaf(key=rsa.generate_private_key(65537, 1024))), "has 1024 bits"),
        (CHAIN + " " * MAX_FILE_BYTES, LEAF.key, "over 256 KiB"),
    ],
    ids=short,
)
def test_refusals(saved, certificate, key, message):
    with pytest.raises(BadInputError, match=message) as refusal:
        read_own_bundle(name=NAME, **saved(certificate, key))
    assert LEAF.key.splitlines()[1] not in str(refusal.value)


def test_paths(saved, tmp_path, monkeypatch):
    saved(CHAIN, LEAF.key)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert read_own_bundle("~/cert.pem", f"{tmp_path}/key.pem", NAME, []) == CHAIN + LEAF.key
    with pytest.raises(BadInputError, match="certificate_key: There is no file 'lost'"):
        read_own_bundle("cert.pem", "lost", NAME, [str(tmp_path)])
    with pytest.raises(BadInputError, match="is not a file"):
        read_own_bundle(str(tmp_path), None, NAME, [])


def test_a_key_in_a_vault_is_opened_by_the_caller(saved):
    vault = VaultLib([("default", VaultSecret(b"password"))])
    files = saved(CHAIN, vault.encrypt(LEAF.key))
    assert read_own_bundle(name=NAME, decrypt=vault.decrypt, **files) == CHAIN + LEAF.key


@pytest.mark.parametrize(
    ("names", "address", "name"),
    [
        ([NAME, "b.example.com"], "192.0.2.7", NAME),
        ([NAME, "192.0.2.7"], "192.0.2.7", "192.0.2.7"),
        (["2001:db8::1"], "gw", "2001:db8::1"),
        (["*.example.com"], NAME, NAME),
        (["*.example.com", "other.example"], f"a.{NAME}", "other.example"),
    ],
)
def test_the_name_that_an_unset_one_becomes(saved, names, address, name):
    files = saved(*pair(leaf(*names)))
    assert own_name(address=address, **files) == name
    assert read_own_bundle(name=name, **files)


def test_a_wildcard_does_not_say_what_the_name_is(saved):
    with pytest.raises(BadInputError, match="Set ollama_gateway_name"):
        own_name(address="192.0.2.7", **saved(*pair(leaf("example.com", "*.example.com"))))
