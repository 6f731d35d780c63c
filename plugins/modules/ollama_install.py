#!/usr/bin/python
"""Install a release of Ollama without ever leaving the host with half of one."""

DOCUMENTATION = r"""
module: ollama_install
short_description: Install a release of Ollama, under guard
description:
  - Does nothing if the release is installed and undamaged. Needs root, on Ubuntu or Debian.
  - Creates a systemd unit and its user if there is none, but neither starts nor restarts it.
  - The official script is downloaded whole before it runs. It cannot install drivers, start the
    service or replace the unit. If the install fails, the previous release is put back.
  - Downloads use the proxies in the service's environment, and go on if the SSH connection drops.
author: The ollama-deploy maintainers (!UNKNOWN)
attributes:
  check_mode: {support: full, description: Says whether it would install.}
  diff_mode: {support: full, description: Shows the release before and after.}
options:
  version:
    description: The release, such as V(0.24.0).
    type: str
    required: true
  method:
    description: Run the official script, or unpack the checksummed archive.
    type: str
    choices: [script, archive]
    default: script
  rocm:
    description: Also unpack the ROCm archive.
    type: bool
    default: false
  script_url:
    description: Where the install script is.
    type: str
    default: https://ollama.com/install.sh
  release_url:
    description: The folder that holds a C(vVERSION) folder for each release.
    type: str
    default: https://github.com/ollama/ollama/releases/download
  job: {description: Set by the action plugin. Leave it out., type: str}
  answer: {description: Set by the action plugin. Leave it out., type: json}
"""

EXAMPLES = r"""
- name: Install Ollama
  become: true
  ollama_deploy.core.ollama_install:
    version: 0.24.0
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.install import ensure_release
from ..module_utils.jobs import JOB_OPTIONS, Job, run_as_job, start_generation
from ..module_utils.ownership import ensure_account
from ..module_utils.release import Release
from ..module_utils.stored import CHECKPOINT_INDEX
from ..module_utils.system import Facts
from ..module_utils.unit_files import read_unit

RELEASES = "https://github.com/ollama/ollama/releases/download"


def install(job: Job, params: Facts) -> None:
    if not read_unit().exists:
        ensure_account(job, "ollama", [])
    wanted = params | {"version": params["version"].strip().lstrip("vV"), "apt_wait_seconds": 300}
    # With a checkpoint, a run that did not finish may still need the release that was set aside.
    is_replaced = ensure_release(job, wanted, before_change=start_generation)
    if is_replaced and not (job.check_mode or CHECKPOINT_INDEX.path.exists()):
        Release.current().discard_previous()


def main() -> None:
    module = AnsibleModule(
        {
            "version": {"type": "str", "required": True},
            "method": {"type": "str", "choices": ["script", "archive"], "default": "script"},
            "rocm": {"type": "bool", "default": False},
            "script_url": {"type": "str", "default": "https://ollama.com/install.sh"},
            "release_url": {"type": "str", "default": RELEASES},
            **JOB_OPTIONS,
        },
        supports_check_mode=True,
    )
    run_as_job(module, lambda job: install(job, module.params))


if __name__ == "__main__":
    main()
