#!/usr/bin/python
"""Only the manual: the work is done on the controller, by the action plugin of this name."""

DOCUMENTATION = r"""
module: ollama_connect
short_description: Wait for a host, and check that modules can run on it
description:
  - Internal to this collection's roles. Its options and results may change in any release.
  - Waits for SSH, cloud-init and the end of the boot. On a host that is ready, it costs one shell
    command, which also finds the Python that later tasks use.
  - Records a new host's key, in check mode too, unless the SSH settings are stricter than that.
    Stops at a key that has changed.
  - Refuses an unedited example inventory, and a host with no systemd, no suitable Python or no way
    to become root. Changes nothing on the host.
author: The ollama-deploy maintainers (!UNKNOWN)
options:
  wait_seconds:
    description: The longest wait, for all of those together.
    type: int
    default: 300
  accept_host_key:
    description: Whether to replace this host's entry in C(known_hosts) if ssh rejects its key.
    type: bool
    default: false
  address:
    description: Options of the connection that replace those from the variables.
    type: dict
    default: {}
  returns_refusal:
    description: Whether to return a failure as C(refusal), and not fail.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Wait for the host
  ollama_deploy.core.ollama_connect:
    wait_seconds: 600
"""

RETURN = r"""
become:
  description:
    - What later tasks should use as C(become).
    - False for a root login on a host without sudo. Otherwise, what this task had.
  type: bool
  returned: success
become_method:
  description:
    - What later tasks should use as C(become_method).
    - V(ollama_deploy.core.sudo_rs) on a host with sudo-rs. Otherwise what this task had, or V(sudo)
      if it ran without C(become).
  type: str
  returned: success
is_local:
  description: Whether the host is reached by Ansible's local connection.
  type: bool
  returned: success
login:
  description: The connection's settings, for the summary's C(ssh) command. It holds no password.
  type: dict
  returned: success
"""
