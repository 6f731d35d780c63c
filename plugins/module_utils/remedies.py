"""Say what to do about a failure, in terms of the options of `ollama_model` and `ollama_info`."""

from .api import ApiError, NoReplyError
from .certificates import TRUST_ON_HOST, certificate_remedy
from .system import HostError, without_credentials

# Words in an error, with what to do about them. The first that matches is used.
_FOR_NO_REPLY = {
    **dict.fromkeys(
        ("certificate has expired", "certificate is not yet valid"),
        "Check this host's clock. If that is right, renew the server's certificate.",
    ),
    "certificate": "Use the certificate's name in `url`, and name its CA in SSL_CERT_FILE.",
    "http 401": "This module sends no key. Run it on the server, against Ollama's own port.",
    "http 403": "Ollama or a proxy turns this client away. Run the module on the server itself.",
    "": "Check that Ollama is running, and the scheme, port and path in `url`.",
}
_FOR_REFUSAL = {
    "file does not exist": "The registry has no such model or tag. Check its spelling and case.",
    **dict.fromkeys(
        ("http response to https", "does not look like a tls handshake"),
        "The registry speaks plain HTTP. Set `insecure: true`.",
    ),
    "no space left": "Free some room on the server's disk, then run again.",
    "permission denied": "Let the user that runs Ollama write its models folder.",
    "newer version": "Upgrade Ollama.",
    "unauthorized": "This needs a login that the server does not have. See `ollama signin`.",
    "memory": "Choose a smaller model, or a smaller `num_ctx`.",
    "stalled": "Check the server's link to the registry, then run again: the download resumes.",
    "pull model manifest": "Check the name, and that the server can reach its registry.",
    "": "The server's log says more. Remove that cause and run again.",
}


def explain_request(error: HostError) -> str:
    cause = without_credentials(str(error))
    if not isinstance(error, ApiError):
        return cause  # Ours, which have their remedy already.
    remedies = _FOR_NO_REPLY if isinstance(error, NoReplyError) else _FOR_REFUSAL
    if remedies is _FOR_REFUSAL:
        trust = f"{TRUST_ON_HOST}, then restart Ollama"
        remedies = {"": found} if (found := certificate_remedy(cause, trust)) else remedies
    remedy = next(text for sign, text in remedies.items() if sign in cause.lower())
    return f"The request failed: {cause.rstrip('.')}. {remedy}"
