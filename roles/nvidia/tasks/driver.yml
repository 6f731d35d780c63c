---
- name: Install Ubuntu's driver tool
  ansible.builtin.include_role:
    name: ollama_deploy.core.packages
    rolespec_validate: false
    apply: {tags: host}
  vars:
    __ollama_packages: [ubuntu-drivers-common]

- name: Install {{ __ollama_nvidia.repair.install.driver }}
  ollama_deploy.core.ollama_nvidia_driver:
    driver: "{{ __ollama_nvidia.repair.install.driver }}"
    module_pattern: "{{ __ollama_nvidia.repair.install.module_pattern }}"

- name: Install nvidia-smi, and Fabric Manager where it is needed
  ansible.builtin.include_role:
    name: ollama_deploy.core.packages
    rolespec_validate: false
    apply: {tags: host}
  vars:
    __ollama_packages: "{{ __ollama_nvidia.repair.install.packages }}"

- name: Note that this boot has a new driver
  ansible.builtin.copy:
    content: "{{ __ollama_nvidia.repair.install.driver }}\n"
    dest: "{{ __ollama_nvidia_paths.new_driver }}"
    mode: "0644"

- name: Plan again with what the driver reports
  ansible.builtin.include_role:  # A skipped import would register an empty survey.
    name: ollama_deploy.core.plan
    tasks_from: again
    rolespec_validate: false
    apply: {tags: host}
  when: not ansible_check_mode
