---
- name: Plan
  ansible.builtin.import_playbook: ollama_deploy.core.plan

- name: Let the role install Docker, then build the image that a registry would supply
  hosts: ollama
  gather_facts: false
  become: true
  tasks:
    - name: Let a nested Docker create its cgroups
      ansible.builtin.shell: |
        for hierarchy in $(findmnt --noheadings --types cgroup --output TARGET --list); do
          mount -o remount,bind,rw "$hierarchy"
        done
      changed_when: true

    - name: Prepare the host
      ansible.builtin.import_role: {name: ollama_deploy.core.ollama, tasks_from: deploy}
      vars:
        __ollama_tagged_stages: [host]

    - name: Install zstd, for the archive
      ansible.builtin.apt:
        name: zstd

    - name: Write the Dockerfile
      ansible.builtin.copy:
        dest: /root/Dockerfile
        mode: "0644"
        content: |
          FROM scratch
          COPY root /
          ENV HOME=/root
          ENTRYPOINT ["/usr/bin/ollama"]
          CMD ["serve"]

    - name: Build the image from the release and the libraries that it needs
      ansible.builtin.shell:
        chdir: /root
        executable: /bin/bash
        cmd: |
          set -euo pipefail
          mkdir -p root/usr root/tmp
          archive=ollama-linux-$(dpkg --print-architecture).tar.zst
          curl -fsS {{ ollama_release_url }}/v{{ ollama_version }}/$archive | tar --zstd -x -C root/usr
          ldd root/usr/bin/ollama root/usr/lib/ollama/*.so | grep -oE '\s/lib\S*' | sort -u |
            xargs cp --parents --dereference --target-directory=root
          docker build --tag {{ ollama_docker_image }} .
      changed_when: true
