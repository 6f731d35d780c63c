"""Ollama's releases in GitHub's layout, and a stand-in for its install script."""

import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import parse_qs

from tests.lab.assets.releases import CURRENT_VERSION, broken_release
from tests.lab.server.replies import NOT_FOUND, Reply, redirect

RELEASES_PATH = "/releases/download"
INSTALL_SCRIPT = Path(__file__).with_name("install.sh")


class Mirror:
    def __init__(self, releases: Mapping[str, Path], url: str) -> None:
        self._releases = dict(releases)
        #: The text served as /install.sh; a test may replace it.
        self.install_script = INSTALL_SCRIPT.read_text().replace("@MIRROR@", url)

    def publish(self, version: str, files: Path) -> None:
        """Offer a folder of release files, in place of any release of that version."""
        self._releases[version] = files

    def publish_broken(self, version: str) -> None:
        """Offer a release with good checksums and a binary that does not start."""
        self.publish(version, broken_release(version))

    def answer(self, path: str, query: str) -> Reply:
        if path == "/install.sh":
            return Reply(self.install_script.encode())
        if match := re.fullmatch(r"/download/([^/]+)", path):
            version = parse_qs(query).get("version", [CURRENT_VERSION])[0]
            return redirect(f"{RELEASES_PATH}/v{version}/{match[1]}")
        if match := re.fullmatch(rf"{RELEASES_PATH}/v([^/]+)/([^/]+)", path):
            version, name = match.groups()
            if version in self._releases and (self._releases[version] / name).is_file():
                return Reply(self._releases[version] / name)
        return NOT_FOUND
