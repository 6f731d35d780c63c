---
# Real Docker and Compose, nested in host1, on an image built there from the real release.
# host2 and host3 are its neighbours.
prerun: false
ansible:
  env:
    ANSIBLE_CONFIG: ${MOLECULE_PROJECT_DIRECTORY}/ansible.cfg
    XDG_CACHE_HOME: ${MOLECULE_EPHEMERAL_DIRECTORY}/cache
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_EPHEMERAL_DIRECTORY}/lab/inventory
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory
        - --limit=host1,localhost
  playbooks:
    converge: ../../../site.yml
    side_effect: recreate.yml  # without a default, molecule skips the named ones too
    destroy: ../common/destroy.yml
scenario:
  test_sequence:
    - create
    - prepare
    - converge
    - idempotence
    - side_effect recreate.yml
    - side_effect preload.yml
    - side_effect prune.yml
    - side_effect gateway.yml
    - side_effect open_to_a_neighbour.yml
    - side_effect switch_routes.yml
    - side_effect uninstall.yml
    - destroy
