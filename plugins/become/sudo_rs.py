"""Ansible's sudo plugin, taught the wording of sudo-rs."""

DOCUMENTATION = r"""
name: sudo_rs
short_description: Become root with sudo-rs, the sudo of Ubuntu 26.04
description:
  - sudo-rs wraps the password prompt in its own words, so ansible-core before 2.21.6 waits for it
    in vain, and no release recognises its answer to a wrong password.
  - The playbooks choose this plugin by themselves. It takes the settings of
    P(ansible.builtin.sudo#become).
author: The ollama-deploy maintainers (!UNKNOWN)
options:
  become_user:
    description: Whom to become.
    default: root
    keyword: [{name: become_user}]
    vars: [{name: ansible_become_user}, {name: ansible_sudo_user}]
    env: [{name: ANSIBLE_BECOME_USER}]
    ini: [{section: privilege_escalation, key: become_user}]
  become_exe:
    description: The program.
    default: sudo
    keyword: [{name: become_exe}]
    vars: [{name: ansible_become_exe}, {name: ansible_sudo_exe}]
    env: [{name: ANSIBLE_BECOME_EXE}]
    ini: [{section: privilege_escalation, key: become_exe}]
  become_flags:
    description: Its options.
    default: -H -S -n
    keyword: [{name: become_flags}]
    vars: [{name: ansible_become_flags}, {name: ansible_sudo_flags}]
    env: [{name: ANSIBLE_BECOME_FLAGS}]
    ini: [{section: privilege_escalation, key: become_flags}]
  become_pass:
    description: The login's password.
    vars: [{name: ansible_become_password}, {name: ansible_become_pass}, {name: ansible_sudo_pass}]
    env: [{name: ANSIBLE_BECOME_PASS}, {name: ANSIBLE_SUDO_PASS}]
    ini: [{section: sudo_become_plugin, key: password}]
  sudo_chdir:
    description: A folder to change to first.
    vars: [{name: ansible_sudo_chdir}]
"""

from ansible.plugins.become.sudo import BecomeModule as Sudo


class BecomeModule(Sudo):
    fail = (*Sudo.fail, "Authentication failed, try again")
    missing = (*Sudo.missing, "interactive authentication is required")

    def check_password_prompt(self, b_output: bytes) -> bool:
        wrapped = f"[sudo: {self.prompt}]".encode()
        return bool(super().check_password_prompt(b_output) or wrapped in b_output)
