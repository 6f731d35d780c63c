---
# Three hosts behind one HTTPS address, used by real clients while they change. See fleet.py.
prerun: false  # or it installs a copy of the collection that shadows the checkout
ansible:
  env:
    ANSIBLE_CONFIG: ${MOLECULE_PROJECT_DIRECTORY}/ansible.cfg
    ANSIBLE_LOG_PATH: ${MOLECULE_EPHEMERAL_DIRECTORY}/ansible.log  # which is searched for keys
    XDG_CACHE_HOME: ${MOLECULE_EPHEMERAL_DIRECTORY}/lab/cache
  playbooks:
    destroy: ../common/destroy.yml
scenario:
  test_sequence: [create, converge, idempotence, verify, destroy]
