"""Which of our configuration files a host should have. Each goes by the survey's key for it."""

from ollama_deploy.frozen import Frozen
from ollama_deploy.survey import Survey

# The other route's own files are not among these: it must still be able to stop, and to come back.
_OPTIONAL = {"native": ("secrets", "firewall_rules"), "docker": ("compose_secrets",)}


class Files(Frozen):
    public: tuple[str, ...]
    secret: tuple[str, ...]
    obsolete: tuple[str, ...]


def choose_files(survey: Survey, route: str, *, secrets: bool, firewall: bool) -> Files:
    if route == "docker":
        public, secret = ["compose", "compose_unit"], ["compose_secrets"] * secrets
    else:
        public, secret = ["drop_in"], ["secrets"] * secrets
    wanted = {*public, *secret, *["firewall_rules"] * firewall}
    return Files(
        public=tuple(public),
        secret=tuple(secret),
        obsolete=tuple(key for key in _OPTIONAL[route] if key in {*survey.present} - wanted),
    )
