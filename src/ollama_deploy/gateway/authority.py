"""The private certificate authority, which a folder on the controller holds."""

import fcntl
import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import quote

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    PublicFormat,
    load_pem_private_key,
)
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from ollama_deploy.errors import BadInputError, DeployError
from ollama_deploy.gateway.certificates import general_name, names_in, to_pem
from ollama_deploy.gateway.credentials import GatewayCredentials, RelayCredentials, relay_identity
from ollama_deploy.inventory.settings import Settings

AUTHORITY_LIFE = timedelta(days=30 * 365)
ISSUED_LIFE = timedelta(days=800)  # Apple's systems refuse more than 825
CLOCK_SKEW = timedelta(days=1)
_KEYS = "ollama-deploy-keys"  # all in it is ours, whatever else the user keeps beside it
_CLIENT_IDENTITY = "gateway.invalid"
_START_AFRESH = (
    "To start afresh, uninstall the gateway with uninstall.yml and use an empty folder. Every "
    "client then needs the new ca.pem."
)


def authority_folder(settings: Settings) -> Path:
    default = f"~/.local/share/ollama-deploy/authorities/{quote(str(settings.gateway_host), '')}"
    written = os.path.expandvars(settings.gateway_ca_dir) if settings.gateway_ca_dir else default
    return Path(os.path.abspath(os.path.expanduser(written)))


def open_authority(folder: Path, *, may_write: bool, expected: str | None = None) -> "Authority":
    """The folder's authority, which is made if there is none and none is `expected`.

    `expected` is the fingerprint that a deployed gateway has. Without `may_write`, what would be
    made is made in memory, and listed in `actions` all the same.
    """
    return Authority(_Folder(folder, may_write=may_write), expected)


class _Folder:
    def __init__(self, path: Path, *, may_write: bool) -> None:
        self.path, self._may_write = path, may_write
        self._unwritten: dict[str, bytes] = {}

    def read(self, name: str) -> bytes | None:
        with self._explained(), suppress(FileNotFoundError):
            return self._unwritten.get(name) or (self.path / name).read_bytes()
        return None

    def write(self, name: str, text: str, mode: int = 0o600) -> None:
        """Whole or not at all, and only under the lock."""
        if not self._may_write:
            self._unwritten[name] = text.encode()
            return
        for folder in (self.path, self.path / _KEYS):
            folder.mkdir(0o700, exist_ok=True)
            if not any(folder.iterdir()):  # one that holds the user's files stays as it is
                folder.chmod(0o700)
                (folder / ".gitignore").write_text("*\n")
        descriptor, draft = tempfile.mkstemp(dir=self.path / _KEYS)
        with open(descriptor, "w") as file:
            os.fchmod(descriptor, mode)
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, self.path / name)

    def make_private(self) -> bool:
        """Whether it had to be. A copy from another controller may have lost its modes."""
        keys = self.path / _KEYS
        wanted = {keys: 0o700} | dict.fromkeys([*keys.glob("*.key"), *keys.glob("*.pem")], 0o600)
        loose = [path for path in wanted if path.exists() and path.stat().st_mode & 0o077]
        for path in loose if self._may_write else ():
            path.chmod(wanted[path])
        return bool(loose)

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self._explained():
            if not self._may_write:
                yield
                return
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            descriptor = os.open(self.path, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                yield
            finally:
                os.close(descriptor)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DeployError(
                f"The gateway's authority cannot be kept in {self.path}: {error}. Set "
                "ollama_gateway_ca_dir to a folder that you may read and write."
            ) from None


class Authority:
    """It keeps what it issues, so that a run with nothing to renew gives the same bytes."""

    def __init__(self, folder: _Folder, expected: str | None) -> None:
        self._folder = folder
        self.certificate_path = folder.path / "ca.pem"
        self.actions: list[str] = []  # what it has made or renewed so far
        if expected:
            self._require(expected)
        with folder.locked():
            self._key = self._stored_key() or self._new_key()
            self.fingerprint = _fingerprint(self._key)
            self._certificate = self._own_certificate()
            if folder.make_private():
                self.actions.append(f"make the keys in {folder.path} private")

    def gateway_credentials(self, name: str, own_bundle: str | None = None) -> GatewayCredentials:
        server, client = ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH
        identity = hashlib.sha256(name.encode()).hexdigest()[:16]  # gateways may share a folder
        return GatewayCredentials(
            authority=to_pem(self._certificate),
            server_bundle=own_bundle
            or self._bundle(f"gateway-{identity}", name, server, f"the certificate for {name}"),
            client_bundle=self._bundle(
                "client", _CLIENT_IDENTITY, client, "the gateway's certificate for relays"
            ),
        )

    def relay_credentials(self, host: str) -> RelayCredentials:
        name, usage = relay_identity(host), ExtendedKeyUsageOID.SERVER_AUTH
        title = f"the certificate of the relay on {host}"
        return RelayCredentials(
            authority=to_pem(self._certificate),
            server_bundle=self._bundle(name.removesuffix(".invalid"), name, usage, title),
        )

    def _require(self, expected: str) -> None:
        key = self._stored_key()
        if key is None or _fingerprint(key) != expected:
            raise BadInputError(
                f"The gateway was deployed with an authority ({expected[:16]}) that is not in "
                f"{self._folder.path}, which holds {'another' if key else 'none'}. A new one would "
                "cut off every client. Copy the whole folder from the controller that deployed "
                f"the gateway, or name it in ollama_gateway_ca_dir. {_START_AFRESH}"
            )

    def _stored_key(self) -> ec.EllipticCurvePrivateKey | None:
        if (stored := self._folder.read(f"{_KEYS}/ca.key")) is None:
            return None
        with suppress(ValueError, TypeError):
            if isinstance(key := load_pem_private_key(stored, None), ec.EllipticCurvePrivateKey):
                return key
        raise BadInputError(
            f"The authority's key, {self._folder.path / _KEYS}/ca.key, is damaged or encrypted. "
            f"Put it back as it was. {_START_AFRESH}"
        )

    def _new_key(self) -> ec.EllipticCurvePrivateKey:
        if self._folder.read("ca.pem") is not None:
            raise BadInputError(
                f"{self._folder.path} holds a ca.pem, but not its key, {_KEYS}/ca.key. Copy the "
                "whole folder from the controller that made it. If that ca.pem is not from "
                "ollama-deploy, set ollama_gateway_ca_dir to another folder."
            )
        key = ec.generate_private_key(ec.SECP256R1())
        self._folder.write(f"{_KEYS}/ca.key", to_pem(key))
        return key

    def _own_certificate(self) -> x509.Certificate:
        """A renewal keeps the key and the subject, so a client's older copy goes on working."""
        stored = self._folder.read("ca.pem")
        with suppress(ValueError, InvalidSignature):
            certificate = x509.load_pem_x509_certificate(stored or b"")
            if certificate.public_key() != self._key.public_key():
                raise BadInputError(
                    f"{self.certificate_path} is not the certificate of the key in {_KEYS}. Move "
                    "it away, and the next run writes the right one."
                )
            certificate.verify_directly_issued_by(certificate)
            if _is_fresh(certificate):
                return certificate
        certificate = self._sign(self._key, self._subject, AUTHORITY_LIFE)
        self._folder.write("ca.pem", to_pem(certificate), 0o644)
        self.actions.append(
            f"{'renew' if stored else 'make'} the authority {self.certificate_path}"
        )
        return certificate

    def _bundle(self, stem: str, name: str, usage: x509.ObjectIdentifier, title: str) -> str:
        file, alternative = f"{_KEYS}/{stem}.pem", general_name(name)
        purpose = x509.ExtendedKeyUsage([usage])
        with self._folder.locked():
            stored = self._folder.read(file)
            with suppress(ValueError, TypeError, InvalidSignature):
                certificate = x509.load_pem_x509_certificate(stored or b"")
                kept = load_pem_private_key(stored or b"", None)
                certificate.verify_directly_issued_by(self._certificate)
                if (
                    _is_fresh(certificate)
                    and certificate.public_key() == kept.public_key()
                    and names_in(certificate) == [str(alternative.value)]
                    and purpose in (each.value for each in certificate.extensions)
                ):
                    return to_pem(certificate, kept)
            key = ec.generate_private_key(ec.SECP256R1())
            names = x509.SubjectAlternativeName([alternative])
            subject = _named(f"ollama-deploy {stem}")
            bundle = to_pem(self._sign(key, subject, ISSUED_LIFE, names, purpose), key)
            self._folder.write(file, bundle)
        self.actions.append(f"{'issue' if stored is None else 'renew'} {title}")
        return bundle

    @property
    def _subject(self) -> x509.Name:
        # A client may trust several of these, and tells them apart by name.
        return _named(f"ollama-deploy authority {self.fingerprint[:16]}")

    def _sign(
        self,
        key: ec.EllipticCurvePrivateKey,
        subject: x509.Name,
        life: timedelta,
        *extensions: x509.ExtensionType,
    ) -> x509.Certificate:
        is_authority, start = key is self._key, _now() - CLOCK_SKEW
        builder = x509.CertificateBuilder(
            issuer_name=self._subject,
            subject_name=subject,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
        )
        builder = builder.not_valid_before(start).not_valid_after(start + life)
        usage = x509.KeyUsage(
            digital_signature=not is_authority,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            key_cert_sign=is_authority,
            crl_sign=is_authority,
            encipher_only=False,
            decipher_only=False,
        )
        for critical in (x509.BasicConstraints(is_authority, 0 if is_authority else None), usage):
            builder = builder.add_extension(critical, critical=True)
        for extension in (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
            *extensions,
        ):
            builder = builder.add_extension(extension, critical=False)
        return builder.sign(self._key, SHA256())


def _now() -> datetime:
    return datetime.now(UTC)


def _is_fresh(certificate: x509.Certificate) -> bool:
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    return start <= _now() < start + (end - start) / 2


def _named(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _fingerprint(key: ec.EllipticCurvePrivateKey) -> str:
    """Of the public key, so that it outlives a renewal."""
    public = key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    return hashlib.sha256(public).hexdigest()
