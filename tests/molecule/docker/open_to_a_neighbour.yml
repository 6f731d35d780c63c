---
- name: Open the server to host2, with awkward text and a secret in its environment
  ansible.builtin.import_playbook: ollama_deploy.core.site
  vars:
    ollama_allow_from: ["{{ hostvars.host2.ansible_host }}", "fd00:d0c::2"]
    ollama_environment:
      OLLAMA_NOTE: &awkward a "b" 'c' 5% $HOME ${USER} $$ \n \ é
      HF_TOKEN: *awkward

- name: Only host2 gets through Docker's published port
  vars:
    awkward: *awkward
  hosts: ollama
  gather_facts: false
  become: true
  tasks:
    - name: Give each host an IPv6 address
      ansible.builtin.command: ip address add fd00:d0c::{{ item }}/64 dev eth0 nodad
      delegate_to: host{{ item }}
      loop: [1, 2, 3]
      changed_when: true

    - name: Connect from each neighbour
      ansible.builtin.import_tasks: tasks/connect.yml

    - name: Flush the ruleset, by hand and through the system's service
      ansible.builtin.shell: |
        set -e
        container=$(docker ps --quiet)
        nft flush ruleset
        systemctl restart nftables
        test "$(docker ps --quiet)" = "$container"
      changed_when: true

    - name: Connect again, now that Docker's own rules are gone
      ansible.builtin.import_tasks: tasks/connect.yml

    - name: Find the text unchanged in the container
      ansible.builtin.command: docker container inspect ollama-deploy
      register: inspected
      changed_when: false
      failed_when: >-
        ['OLLAMA_NOTE=' ~ awkward, 'HF_TOKEN=' ~ awkward] is not subset((inspected.stdout | from_json)[0].Config.Env)

    - name: Find the secret in one file, which only root can read
      ansible.builtin.find:
        paths: /etc/ollama-deploy
        contains: .*HF_TOKEN
      register: holders
      failed_when: holders.files | map(attribute='mode') != ['0600']

    - name: Let Docker make its rules again
      ansible.builtin.systemd_service:
        name: docker
        state: restarted

    - name: Ask
      ansible.builtin.import_tasks: ../common/tasks/ask.yml
