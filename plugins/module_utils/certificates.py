"""A refused certificate, which no further try will cure, as Go, OpenSSL and curl each tell it."""

from __future__ import annotations

import re

TRUST_ON_HOST = (
    "Put that authority's certificate in /usr/local/share/ca-certificates on the host, as a .crt "
    "file, and run `update-ca-certificates`"
)
_REFUSED = re.compile(r"x509: |CERTIFICATE_VERIFY_FAILED|SSL certificate|curl: \(60\)")
_OUT_OF_DATE = re.compile(r"has expired|not yet valid")
_OTHER_NAME = re.compile(
    r"is valid for|not valid for|IP SANs|Common Name field|mismatch|certificate subject name"
)


def certificate_remedy(error: str, trust: str = TRUST_ON_HOST) -> str | None:
    """`trust` says how the program that failed is given an authority."""
    line = next(filter(_REFUSED.search, error.splitlines()), None)
    if line is None:
        return None
    if _OUT_OF_DATE.search(line):
        return (
            "The certificate has expired or is not yet valid. Check the host's clock with "
            "`timedatectl`; if that is right, the certificate must be renewed."
        )
    if _OTHER_NAME.search(line):
        return (
            "The certificate is for another name. Use a name that it lists, and check that no "
            "proxy or login page answers in that server's place."
        )
    return f"The certificate is from an authority (CA) that is not trusted there. {trust}."
