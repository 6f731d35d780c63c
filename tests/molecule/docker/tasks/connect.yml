---
- name: Get an answer on host2, and none on host3
  ansible.builtin.uri:
    url: http://{{ item.1 }}:11434/api/version
    timeout: 2
    status_code: "{{ 200 if item.0 == 'host2' else -1 }}"
  delegate_to: "{{ item.0 }}"
  loop: "{{ ['host2', 'host3'] | product([hostvars.host1.ansible_host, '[fd00:d0c::1]']) }}"
