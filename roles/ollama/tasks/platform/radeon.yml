---
# A card needs no task of its own.
- name: Prepare an integrated GPU as a Strix Halo's is prepared
  ansible.builtin.import_tasks: strix_halo.yml
