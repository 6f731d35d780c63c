"""The preloader's program, as the host packs it."""

import subprocess
import sys

from ansible_collections.ollama_deploy.core.plugins.module_utils.preload import program


def test_it_holds_all_that_it_imports_and_needs_no_ansible(tmp_path):
    (tmp_path / "program.pyz").write_bytes(program())
    check = "import sys; sys.path.insert(0, 'program.pyz'); from host.preloader import main"

    subprocess.run([sys.executable, "-I", "-S", "-c", check], cwd=tmp_path, check=True)
