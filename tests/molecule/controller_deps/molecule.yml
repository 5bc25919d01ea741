---
# Installs hvac on a controller that lacks it, and reads a secret in the same play.
#
# It needs VAULT_ADDR and VAULT_TOKEN, and a secret at secret/app.
ansible:
  executor:
    backend: ansible-playbook
prerun: false
scenario:
  test_sequence: [converge, idempotence, verify]
