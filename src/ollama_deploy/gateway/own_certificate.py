"""The user's own certificate files, checked and joined into the bundle that HAProxy reads."""

import codecs
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from cryptography.x509.oid import ExtendedKeyUsageOID

from ollama_deploy.errors import BadInputError
from ollama_deploy.gateway.certificates import general_name, names_in, to_pem
from ollama_deploy.models.local_files import find_file

MAX_FILE_BYTES = 256 * 1024
_LEAST_RSA_BITS = 2048
_CERTIFICATE, _KEY = "ollama_gateway_certificate", "ollama_gateway_certificate_key"
_BEGINS_CERTIFICATE, _ENDS_KEY = b"-----BEGIN CERTIFICATE-----", b"PRIVATE KEY-----"

Decrypt = Callable[[bytes], bytes]  # opens a file that ansible-vault has encrypted


def read_own_bundle(
    certificate: str,
    key: str | None,
    name: str,
    folders: Sequence[str],
    decrypt: Decrypt | None = None,
) -> str:
    """The certificate for `name`, its chain in order, and its key. The first two are paths."""
    path, chain, private = _read_pair(certificate, key, folders, decrypt)
    if not _covers(chain[0], name):
        raise BadInputError(
            f"The certificate in {path} is for {_listed(chain[0])}, which does not cover {name}. "
            "Set ollama_gateway_name to a name that it covers, or get one for that name."
        )
    return to_pem(*chain, private)


def own_name(
    certificate: str,
    key: str | None,
    address: str,
    folders: Sequence[str],
    decrypt: Decrypt | None = None,
) -> str:
    """For an unset ollama_gateway_name: the SSH `address` if it is covered, or the first name."""
    path, (leaf, *_), _ = _read_pair(certificate, key, folders, decrypt)
    if _covers(leaf, address):
        return address
    names = names_in(leaf)
    # Beside a wildcard, the bare domain is seldom the machine that is meant.
    if exact := [name for name in names if "*" not in name and f"*.{name}" not in names]:
        return exact[0]
    raise BadInputError(
        f"The certificate in {path} is for {_listed(leaf)}, which does not say what the gateway "
        "is called. Set ollama_gateway_name to the name that clients use."
    )


def _read_pair(
    certificate: str, key: str | None, folders: Sequence[str], decrypt: Decrypt | None
) -> tuple[Path, list[x509.Certificate], PrivateKeyTypes]:
    path, text = _read(_CERTIFICATE, certificate, folders, decrypt)
    key_path, key_text = _read(_KEY, key, folders, decrypt) if key else (path, text)
    if _BEGINS_CERTIFICATE not in text and _BEGINS_CERTIFICATE in key_text:
        raise BadInputError(
            f"{_CERTIFICATE} and {_KEY} are swapped: the certificate is in {key_path}. Swap them."
        )
    found = _certificates(path, text)
    if _ENDS_KEY not in key_text:
        raise BadInputError(
            f"{key_path} holds no private key in PEM form. Name the file that does in {_KEY}."
        )
    private = _private_key(key_path, key_text)
    leaf = next((each for each in found if each.public_key() == private.public_key()), None)
    # The key of an issuer in the chain is not the certificate's either.
    if leaf is None or any(c.issuer == leaf.subject != c.subject for c in found):
        raise BadInputError(
            f"The key in {key_path} does not match the certificate in {path}. Name the key that "
            f"the certificate was requested with in {_KEY}."
        )
    chain = _chain(leaf, found)
    _require_usable(path, chain)
    return path, chain, private


def _read(
    variable: str, written: str, folders: Sequence[str], decrypt: Decrypt | None
) -> tuple[Path, bytes]:
    try:
        path = find_file(written, folders)
        if not path.is_file():
            raise BadInputError(f"{path} is not a file. Name the PEM file itself.")
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except BadInputError as error:
        raise BadInputError(f"{variable}: {error}") from None
    except OSError as error:
        raise BadInputError(
            f"{variable}: {written} cannot be read ({error.strerror}). Name a copy that you may "
            "read."
        ) from None
    if len(data) > MAX_FILE_BYTES:
        raise BadInputError(
            f"{variable}: {path} is over {MAX_FILE_BYTES // 1024} KiB, too large for a certificate "
            "and its chain, or a key. Name the PEM file that holds only those."
        )
    if data.startswith(b"$ANSIBLE_VAULT"):
        if decrypt is None:
            raise BadInputError(
                f"{variable}: {path} is encrypted with ansible-vault. Name a decrypted copy."
            )
        data = decrypt(data)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as PowerShell's `>` writes
        data = data.decode("utf-16", "replace").encode()
    return path, b"\n".join(map(bytes.strip, data.removeprefix(codecs.BOM_UTF8).splitlines()))


def _certificates(path: Path, text: bytes) -> list[x509.Certificate]:
    with suppress(ValueError, UnsupportedAlgorithm, x509.DuplicateExtension, x509.InvalidVersion):
        found = x509.load_pem_x509_certificates(text)
        for each in found:  # these are parsed only when they are asked for
            _ = each.public_key(), each.extensions, each.subject, each.issuer
        return found
    if _BEGINS_CERTIFICATE in text:
        raise BadInputError(f"A certificate in {path} is damaged. Get the file again.")
    raise BadInputError(
        f"{path} holds no certificate in PEM form, which begins {_BEGINS_CERTIFICATE.decode()}. "
        f"Name one that does in {_CERTIFICATE}. Convert a .der or .cer file with `openssl x509 "
        "-inform der -in FILE`, and a .pfx or .p12 file with `openssl pkcs12 -nodes -in FILE`."
    )


def _private_key(path: Path, text: bytes) -> PrivateKeyTypes:
    try:
        key = load_pem_private_key(text, None)
    except TypeError:
        raise BadInputError(
            f"The key in {path} is encrypted, and the gateway must start with no passphrase. "
            f"Make a plain copy with `openssl pkey -in {path} -out FILE`, and name that in {_KEY}."
        ) from None
    except (ValueError, UnsupportedAlgorithm):
        raise BadInputError(
            f"The key in {path} is damaged, or is not a key for TLS. Name the key that the "
            f"certificate was requested with in {_KEY}."
        ) from None
    if isinstance(key, rsa.RSAPrivateKey) and key.key_size < _LEAST_RSA_BITS:
        raise BadInputError(
            f"The key in {path} has {key.key_size} bits, and OpenSSL refuses RSA under "
            f"{_LEAST_RSA_BITS}. Get a certificate for a new key."
        )
    return key


def _chain(leaf: x509.Certificate, found: list[x509.Certificate]) -> list[x509.Certificate]:
    """Each is followed by its issuer. Those that lead nowhere from the leaf are left out."""
    chain = [leaf]
    while issuers := [c for c in found if c.subject == chain[-1].issuer and c not in chain]:
        if chain[-1].subject == chain[-1].issuer:
            break
        chain.append(max(issuers, key=lambda issuer: issuer.not_valid_after_utc))
    return chain


def _require_usable(path: Path, chain: list[x509.Certificate]) -> None:
    now, leaf = datetime.now(UTC), chain[0]
    for each in chain:
        title = f"The certificate in {path}"
        if each is not leaf:
            title = f"The certificate of {each.subject.rfc4514_string()}, in the chain in {path},"
        if each.not_valid_after_utc < now:
            raise BadInputError(
                f"{title} expired on {each.not_valid_after_utc:%Y-%m-%d}. Get a new one, and run "
                "again."
            )
        if each.not_valid_before_utc > now:
            raise BadInputError(
                f"{title} is not valid until {each.not_valid_before_utc:%Y-%m-%d %H:%M} UTC. Run "
                "again then, or correct this machine's clock."
            )
    usages = (e.value for e in leaf.extensions if isinstance(e.value, x509.ExtendedKeyUsage))
    if any(ExtendedKeyUsageOID.SERVER_AUTH not in usage for usage in usages):
        raise BadInputError(
            f"The certificate in {path} is not for a server, so clients would refuse it. Get one "
            "with the extended key usage serverAuth."
        )
    if not names_in(leaf):
        raise BadInputError(
            f"The certificate in {path} has no subjectAltName, so the `ollama` command and "
            "browsers would refuse it. Get one that has. With `openssl req`, add `-addext "
            "subjectAltName=DNS:NAME`."
        )


def _covers(certificate: x509.Certificate, name: str) -> bool:
    wanted = general_name(name)
    covering = {str(wanted.value)}
    if isinstance(wanted, x509.DNSName):
        covering.add(f"*.{wanted.value.partition('.')[2]}")
    return not covering.isdisjoint(names_in(certificate))


def _listed(certificate: x509.Certificate, most: int = 5) -> str:
    names = names_in(certificate)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")
