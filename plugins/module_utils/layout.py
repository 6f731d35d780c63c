"""Where things live on a host. The survey hands these to the roles, so each is named once."""

from pathlib import Path

UNIT = "ollama.service"
UNIT_FILE = Path("/etc/systemd/system/ollama.service")
OUR_UNIT_MARK = "# Created by ollama-deploy"
# Sorts after the override.conf that `systemctl edit` writes, so ours wins and theirs stays whole.
DROP_IN = Path("/etc/systemd/system/ollama.service.d/override.ollama-deploy.conf")

SERVICE_HOME = Path("/usr/share/ollama")

CONFIG_DIR = Path("/etc/ollama-deploy")
SECRETS = CONFIG_DIR / "secrets.env"

CONTAINER = "ollama-deploy"
COMPOSE_UNIT = "ollama-compose.service"
COMPOSE_UNIT_FILE = Path("/etc/systemd/system") / COMPOSE_UNIT
COMPOSE_FILE = CONFIG_DIR / "compose.yaml"
COMPOSE_SECRETS = CONFIG_DIR / "compose.override.yaml"

FIREWALL_TABLE = ("inet", "ollama_deploy")
FIREWALL_RULES = CONFIG_DIR / "firewall.nft"

STATE_DIR = Path("/var/lib/ollama-deploy")
RECORD = STATE_DIR / "deployment.json"
CHECKPOINT_DIR = STATE_DIR / "checkpoint"
CHECKPOINT_INDEX = CHECKPOINT_DIR / "index.json"  # written last, so it marks a whole checkpoint
JOBS_DIR = Path("/run/ollama-deploy")
LAST_PASS = JOBS_DIR / "last-pass"  # of one server process, so a reboot may clear it

SERVER_FILES = (DROP_IN, SECRETS, COMPOSE_UNIT_FILE, COMPOSE_FILE, COMPOSE_SECRETS, FIREWALL_RULES)


def managed_files() -> dict[str, Path]:
    return {
        "drop_in": DROP_IN,
        "config_dir": CONFIG_DIR,
        "secrets": SECRETS,
        "compose_unit": COMPOSE_UNIT_FILE,
        "compose": COMPOSE_FILE,
        "compose_secrets": COMPOSE_SECRETS,
        "firewall_rules": FIREWALL_RULES,
        "checkpoint": CHECKPOINT_DIR,
        "last_pass": LAST_PASS,
    }
