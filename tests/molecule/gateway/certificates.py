"""Age an authority's certificates, and see which one a gateway shows."""

import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from ollama_deploy.gateway.certificates import to_pem


def bundles(authority: Path) -> list[Path]:
    return sorted(authority.glob("ollama-deploy-keys/*.pem"))


def bring_near_expiry(authority: Path) -> None:
    """Sign each again, as it would be if it had been issued two years ago."""
    signer = load_pem_private_key((authority / "ollama-deploy-keys/ca.key").read_bytes(), None)
    now = datetime.now(UTC)
    for path in bundles(authority):
        old = x509.load_pem_x509_certificate(path.read_bytes())
        aged = x509.CertificateBuilder(
            issuer_name=old.issuer,
            subject_name=old.subject,
            public_key=old.public_key(),
            serial_number=old.serial_number,
            not_valid_before=now - timedelta(days=730),
            not_valid_after=now + timedelta(days=20),
            extensions=list(old.extensions),
        ).sign(signer, SHA256())
        path.write_text(to_pem(aged, load_pem_private_key(path.read_bytes(), None)))


def shown_by(address: str) -> x509.Certificate:
    return x509.load_pem_x509_certificate(ssl.get_server_certificate((address, 443)).encode())
