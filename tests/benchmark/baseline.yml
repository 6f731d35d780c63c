---
# The playbook that people write by hand, as the yardstick. It sizes and checks nothing.
- name: Install Ollama
  hosts: ollama
  become: true
  vars:
    ansible_pipelining: true
    model: "{{ ollama_registry | urlsplit('netloc') }}/library/{{ ollama_models[0].name }}"
  tasks:
    - name: Install what the script needs
      ansible.builtin.apt:
        name: [curl, zstd]
        update_cache: true

    - name: Run the install script
      ansible.builtin.shell:  # noqa: command-instead-of-module risky-shell-pipe
        cmd: curl -fsSL {{ ollama_install_script_url }} | OLLAMA_VERSION={{ ollama_version }} sh
        creates: /usr/local/bin/ollama

    - name: Give the store on the volume to Ollama's user
      ansible.builtin.file:
        path: "{{ ollama_models_dir }}"
        state: directory
        owner: ollama
        group: ollama
        mode: "0755"
      when: ollama_models_dir is defined

    - name: Create the drop-in folder
      ansible.builtin.file:
        path: /etc/systemd/system/ollama.service.d
        state: directory
        mode: "0755"

    - name: Write the drop-in
      ansible.builtin.copy:
        dest: /etc/systemd/system/ollama.service.d/override.conf
        mode: "0644"
        content: |
          [Service]
          Environment=OLLAMA_CONTEXT_LENGTH={{ ollama_models[0].context }}
          Environment=OLLAMA_NUM_PARALLEL={{ ollama_parallel }}
          {% if ollama_models_dir is defined %}
          Environment=OLLAMA_MODELS={{ ollama_models_dir }}
          {% endif %}
      register: drop_in

    - name: Start or restart Ollama
      ansible.builtin.systemd_service:
        name: ollama
        state: "{{ 'restarted' if drop_in is changed else 'started' }}"
        enabled: true
        daemon_reload: "{{ drop_in is changed }}"

    - name: Wait for the port
      ansible.builtin.wait_for:
        port: 11434

    - name: Pull the model
      ansible.builtin.command: ollama pull --insecure {{ model }}
      changed_when: true

    - name: Ask once, on the first run
      ansible.builtin.uri:
        url: http://127.0.0.1:11434/api/generate
        method: POST
        body_format: json
        body:
          model: "{{ model }}"
          prompt: What is the capital of France?
          stream: false
          options: {temperature: 0, num_predict: 32}
        timeout: 300
      when: drop_in is changed  # noqa: no-handler
