---
# Enrolls the hosts of an inventory, and checks that each has its secret. To test a role of your own that builds on
# node_enroll, copy this folder and add the role to converge.yml.
#
# It needs VAULT_ADDR and VAULT_TOKEN, a secret at secret/app, and TEST_INVENTORY: an inventory with the group `web`.
ansible:
  executor:
    backend: ansible-playbook
    args:
      ansible_playbook:
        - --inventory=${TEST_INVENTORY}
prerun: false
scenario:
  test_sequence: [converge, idempotence, verify]
