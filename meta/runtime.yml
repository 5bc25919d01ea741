---
requires_ansible: ">=2.15.0"
action_groups:
  aws:
    - aws_node_verify
  vault:
    - vault_kv1_get
    - vault_kv2_delete
    - vault_kv2_get
    - vault_kv2_write
    - vault_list
    - vault_login
    - vault_pki_generate_certificate
    - vault_read
    - vault_secret
    - vault_token_create
    - vault_write
