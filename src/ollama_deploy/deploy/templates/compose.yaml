# Managed by ollama-deploy. The next run undoes any edit here.
name: ollama-deploy

services:
  ollama:
    image: "{{ installation.image }}"
    container_name: ollama-deploy
    # ollama-compose.service restarts it. Docker would do so at boot, before the mount and the firewall.
    restart: "no"
    ports:
      - "{{ service.published_port }}:11434"
    environment:
{% for name, value in environment.public.items() %}
      "{{ name }}": {{ value | literal('compose') }}
{% endfor %}
    volumes:
      - identity:/root/.ollama
      - type: bind
        source: {{ store | literal('compose') }}
        target: /models
        bind:
          create_host_path: false
    security_opt:
      - no-new-privileges:true
    logging:
      driver: local  # which, unlike the default, rotates
{% for line in platform.compose_lines %}
    {{ line }}
{% endfor %}

volumes:
  identity:

networks:
  default:
    driver_opts:
      com.docker.network.bridge.name: ollama0  # the firewall matches on it
