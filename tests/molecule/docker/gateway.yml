---
- name: Put the container behind a gateway on its own host
  ansible.builtin.import_playbook: ollama_deploy.core.site
  vars:
    ollama_gateway_host: host1
    ollama_gateway_keys: {laptop: 0123456789abcdef0123456789abcdef}
    ollama_gateway_ca_dir: "{{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/lab/authority"

- name: The container answers through it
  hosts: ollama
  gather_facts: false
  tasks:
    - name: Ask from the controller
      ansible.builtin.uri:
        url: "{{ ollama_deployment.gateway.url }}/api/generate"
        method: POST
        ca_path: "{{ ollama_deployment.gateway.ca_file }}"
        headers: {Authorization: Bearer 0123456789abcdef0123456789abcdef}
        body_format: json
        body:
          model: "{{ ollama_deployment.gateway.models[0].serve_as }}"
          prompt: What is the capital of France?
          options: {temperature: 0, num_predict: 16}
          stream: false
        use_proxy: false
        timeout: 120
      delegate_to: localhost
      register: reply
      failed_when: "'Paris' not in reply.json.response or not ollama_deployment.gateway.verified"

- name: Go without the gateway again
  ansible.builtin.import_playbook: ollama_deploy.core.site

- name: That run took the gateway and the relay away
  hosts: ollama
  gather_facts: false
  become: true
  tasks:
    - name: Look for their files
      ansible.builtin.find:
        paths: [/etc, /etc/systemd/system, /run]
        patterns: [ollama-gateway*, ollama-relay*]
        file_type: any
      register: left
      failed_when: left.matched > 0 or ollama_deployment.gateway is defined
