# Managed by ollama-deploy. The next run undoes any edit here.
services:
  ollama:
    environment:
{% for name, value in secrets.items() %}
      "{{ name }}": {{ value | literal('compose') }}
{% endfor %}
