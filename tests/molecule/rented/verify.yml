---
- name: Check the relaunched VM
  hosts: ollama
  gather_facts: false
  become: true
  vars:
    ansible_pipelining: true
    requests: "{{ lookup('file', molecule_ephemeral_directory ~ '/lab/requests.jsonl').splitlines() | map('from_json') }}"
  tasks:
    - name: Ask the model
      ansible.builtin.import_tasks: ../common/tasks/ask.yml

    - name: Check that the registry and the mirror served the new VM no weights and no release
      ansible.builtin.assert:
        that:
          - requests | selectattr('path', 'search', '/manifests/') is any  # so the log is of this launch
          - requests | selectattr('path', 'search', '/releases/|/install.sh') == []
          - requests | selectattr('path', 'search', '^/storage/') | sum(attribute='bytes_served') == 0
        quiet: true

    - name: Read the running server's environment, the mount and the store's owners
      ansible.builtin.shell: |
        echo "UUID=$(blkid --probe -o value -s UUID /dev/vdc)"
        runuser -u ollama -- xargs -0 -n 1 -a /proc/$(systemctl show -P MainPID ollama)/environ
        cat /etc/fstab
        find /mnt/ollama/models -mindepth 1 -printf 'owner=%u\n'
        nvidia-smi --query-gpu=uuid --format=csv,noheader
      register: found
      changed_when: false

    - name: Check them
      ansible.builtin.assert:
        that:
          - "'CUDA_VISIBLE_DEVICES=' ~ found.stdout_lines[-2:] | join(',') in found.stdout_lines"
          - "'OLLAMA_SCHED_SPREAD=1' in found.stdout_lines"
          - "'OLLAMA_MODELS=/mnt/ollama/models' in found.stdout_lines"
          - found.stdout_lines[0] ~ ' /mnt/ollama ext4 defaults,nofail,' in found.stdout
          - found.stdout_lines | select('match', 'owner=') | unique == ['owner=ollama']
        quiet: true

    - name: Check that the server waits for a driver that comes up late
      ansible.builtin.shell: |
        set -e
        touch /run/driver-is-late
        rm /dev/nvidiactl /dev/nvidia-uvm
        systemctl stop ollama
        systemctl start --no-block ollama
        sleep 2
        [ "$(systemctl show -P SubState ollama)" = start-pre ]
        rm /run/driver-is-late
        nvidia-modprobe
        timeout 10 systemctl start ollama
      changed_when: true

    - name: Check that the server does not start without the volume
      ansible.builtin.shell: |
        set -e
        systemctl stop ollama
        umount /mnt/ollama
        if systemctl start ollama; then exit 1; fi
        [ -z "$(ls -A /mnt/ollama)" ]
      changed_when: true

    - name: Put data with no signature deep inside the other volume
      ansible.builtin.shell:
        cmd: dd of=/dev/vdz bs=1M seek=40 && sha256sum /dev/vdz
        stdin: precious
      register: before
      changed_when: true

    - name: Offer it for formatting
      ollama_deploy.core.ollama_step:
        step: mount_volume
        options: {device: /dev/vdz, mount_point: /mnt/other, allow_format: true}
      register: offered
      failed_when: offered.msg | default('') is not search('holds data, from byte 41943040')

    - name: Check that it is untouched
      ansible.builtin.command: sha256sum /dev/vdz
      register: after
      changed_when: false
      failed_when: after.stdout != before.stdout
