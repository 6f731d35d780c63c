#!/usr/bin/python
"""Install NVIDIA's driver with Ubuntu's tool, and check that it did."""

DOCUMENTATION = r"""
module: ollama_nvidia_driver
short_description: Install an NVIDIA driver with ubuntu-drivers
description:
  - Internal to the C(nvidia) role.
  - C(ubuntu-drivers install --gpgpu) exits 0 even when it fails, so this asks dpkg whether the
    kernel module's package is there, and otherwise fails with what the tool said.
  - Check mode cannot know whether the tool would succeed.
author: The ollama-deploy maintainers
extends_documentation_fragment: ollama_deploy.core.job
options:
  driver:
    description: The driver, as C(ubuntu-drivers) names it.
    type: str
    required: true
  module_pattern:
    description: A regular expression for the whole name of a package that has its kernel module.
    type: str
    required: true
"""

EXAMPLES = r"""
- name: Install the driver
  ollama_deploy.core.ollama_nvidia_driver:
    driver: nvidia:580-server
    module_pattern: nvidia-dkms-580-server|linux-modules-nvidia-580-server-generic
"""

RETURN = r""

import os
import re

from ..module_utils.jobs import Report, run_as_job
from ..module_utils.machine import packages
from ..module_utils.system import Facts, HostError, attempt, tail, without_credentials


def has_module(installed: dict[str, str], pattern: str) -> bool:
    return any(re.fullmatch(pattern, name) for name in installed)


def install(params: Facts, check_mode: bool, report: Report) -> Facts:
    driver, before = params["driver"], packages()
    if check_mode:
        return {"changed": not has_module(before, params["module_pattern"])}
    report(f"installing {driver}")
    command = ("ubuntu-drivers", "install", "--gpgpu", driver)
    proxies = {name: text for name, text in os.environ.items() if name.lower().endswith("_proxy")}
    result = attempt(*command, env={"DEBIAN_FRONTEND": "noninteractive", **proxies}, timeout=None)
    after = packages()
    if not has_module(after, params["module_pattern"]):
        said = without_credentials(tail(result.stdout, 12)) or "nothing"
        raise HostError(
            f"`{' '.join(command)}` installed no kernel module. It said:\n{said}\n"
            "Repair that, and run again. `ubuntu-drivers list --gpgpu` shows what "
            "ollama_driver_branch can be. If Ubuntu has no prebuilt module for this kernel, "
            f"install its headers and nvidia-dkms-{driver.removeprefix('nvidia:')}; under Secure "
            "Boot, that needs a key enrolled at the console."
        )
    return {"changed": after != before}


def main() -> None:
    required = {"type": "str", "required": True}
    run_as_job({"driver": required, "module_pattern": required}, install)


if __name__ == "__main__":
    main()
