#!/usr/bin/python
"""Every step of the role that changes a host, as one module, so that Ansible packs it only once."""

DOCUMENTATION = r"""
module: ollama_step
short_description: Run one step of a deployment on a host
description:
  - Internal to the role C(ollama_deploy.core.ollama).
  - A step holds the host's lock, and goes on if the SSH connection drops.
author: The ollama-deploy maintainers (!UNKNOWN)
options:
  step: {description: The step's name., type: str, required: true}
  options: {description: The arguments of the step's function., type: json}
  job: {description: Set by the action plugin., type: str}
  answer: {description: Set by the action plugin., type: json}
"""

EXAMPLES = r"""
- name: Mount the volume
  ollama_deploy.core.ollama_step:
    step: mount_volume
    options: {device: /dev/vdb, mount_point: /mnt/ollama, allow_format: false}
"""

import json
from collections.abc import Callable
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import boot, nvidia_setup, relay, transaction, uninstall, volume
from ..module_utils.jobs import STEP_OPTIONS, Job, run_as_job
from ..module_utils.ownership import ensure_account
from ..module_utils.packages import install_packages


def prepare(job: Job, packages: list[str], user: str, groups: list[str], **apt: Any) -> None:
    install_packages(job, packages, **apt)
    if groups:
        ensure_account(job, user, groups)


STEPS: dict[str, Callable[..., Any]] = {
    "prepare": prepare,
    "prepare_nvidia": nvidia_setup.prepare_nvidia,
    "request_boot": boot.request_boot,
    "before_reboot": relay.before_reboot,
    "await_return": relay.await_return,
    "mount_volume": volume.mount_volume,
    "transact": transaction.transact,
    "undo": transaction.undo,
    "uninstall": uninstall.uninstall,
}


def main() -> None:
    module = AnsibleModule(STEP_OPTIONS, supports_check_mode=True)
    step, options = STEPS[module.params["step"]], json.loads(module.params["options"] or "{}")
    run_as_job(module, lambda job: step(job, **options))


if __name__ == "__main__":
    main()
