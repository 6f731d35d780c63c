"""Read and write the PEM that the gateway's certificates and keys are kept in."""

import ipaddress
from datetime import datetime

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


def to_pem(*parts: x509.Certificate | PrivateKeyTypes) -> str:
    return b"".join(
        part.public_bytes(Encoding.PEM)
        if isinstance(part, x509.Certificate)
        else part.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        for part in parts
    ).decode()


def expiry(pem: str) -> datetime:
    """Of the first certificate in it, in UTC."""
    return x509.load_pem_x509_certificate(pem.encode()).not_valid_after_utc


def general_name(name: str) -> x509.DNSName | x509.IPAddress:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name.lower())


def names_in(certificate: x509.Certificate) -> list[str]:
    """Its host names, and then its addresses. Clients no longer read the common name."""
    found = [
        each.value
        for each in certificate.extensions
        if isinstance(each.value, x509.SubjectAlternativeName)
    ]
    return [
        str(name).lower()
        for kind in (x509.DNSName, x509.IPAddress)
        for names in found
        for name in names.get_values_for_type(kind)
    ]
