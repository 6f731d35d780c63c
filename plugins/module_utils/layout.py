"""Where things live on a host. The core names the configuration files that a run writes."""

from pathlib import Path

UNIT = "ollama.service"
UNIT_FILE = Path("/etc/systemd/system/ollama.service")
OUR_UNIT_MARK = "# Created by ollama-deploy"
# Sorts after the override.conf that `systemctl edit` writes, so ours wins and theirs stays whole.
DROP_IN = Path("/etc/systemd/system/ollama.service.d/override.ollama-deploy.conf")
SERVICE_HOME = Path("/usr/share/ollama")

CONTAINER = "ollama-deploy"
COMPOSE_UNIT = "ollama-compose.service"

CONFIG_DIR = Path("/etc/ollama-deploy")
FIREWALL_RULES = CONFIG_DIR / "firewall.nft"

PRELOAD_UNIT = "ollama-preload.service"
PRELOAD_PLAN = CONFIG_DIR / "preload.json"
PRELOAD_PROGRAM = Path("/usr/local/lib/ollama-deploy-preload.pyz")

STATE_DIR = Path("/var/lib/ollama-deploy")
RUN_DIR = Path("/run/ollama-deploy")  # for root only, and empty after a boot
HOST_LOCK = RUN_DIR / "host.lock"
# Changes as each transaction begins and ends, which shows whether a survey is still true.
GENERATION = RUN_DIR / "generation"
# The name of a kept release starts with this.
KEPT_RELEASE_PREFIX = ".ollama-deploy-release-"
