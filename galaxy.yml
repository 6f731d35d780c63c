---
namespace: ollama_deploy
name: core
version: 0.1.0
readme: README.md
authors:
  - The ollama-deploy maintainers
description: Size a model for a machine, deploy Ollama, and prove that it works.
license:
  - MIT
tags:
  - application
  - linux
# What is left is the collection, and the Python core's source (src, pyproject.toml and the two
# files that `ollama-deploy init` writes), which is installed from the collection's own folder.
build_ignore:
  - ".*"
  - "*/.*"
  - "*.egg-info"
  - "*.log"
  - "*.tar.gz"
  - ansible_collections
  - build
  - collections  # links back to this folder, for use without installing
  - constraints.txt
  - dist
  - inventories  # in a used checkout, real addresses and keys
  - scripts
  - src/ollama_deploy/data/project/inventories
  - tests
  - venv
