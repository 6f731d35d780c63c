"""The rules of `ansible-test sanity` that need no download, on the installed collection."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.lab.controller import PROJECT
from tests.lab.tarball import install_collection

# For each of the others, ansible-test fetches a pip of its own from Ansible's servers.
RULES = (
    *("action-plugin-docs", "compile", "empty-init", "ignores", "line-endings", "no-assert"),
    *("no-get-exception", "no-illegal-filenames", "no-smart-quotes", "replace-urlopen"),
    *("shebang", "symlinks", "use-argspec-type-path", "use-compat-six"),
)


def test_the_collection_passes_the_rules_that_run_offline(tmp_path):
    collection = install_collection(tmp_path) / "ansible_collections/ollama_deploy/core"
    shutil.rmtree(collection / "src")  # The core is no Ansible content.
    shutil.copytree(PROJECT / "tests/sanity", collection / "tests/sanity")
    shutil.copy(PROJECT / "tests/config.yml", collection / "tests")
    python = "{}.{}".format(*sys.version_info)
    command = [Path(sys.prefix, "bin/ansible-test"), "sanity", "--local", "--python", python]

    done = subprocess.run(
        [*command, *(f"--test={rule}" for rule in RULES)],
        cwd=collection,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stdout + done.stderr
