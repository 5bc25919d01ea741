---
argument_specs:
  main:
    short_description: Verify a node, pin its host keys, and deliver its secrets
    version_added: 0.1.0
    author: The gatehouse.core maintainers
    description:
      - The role verifies a host, pins its ssh host keys, and then delivers Vault secrets and certificates to it.
      - O(node_enroll_attestor) says what vouches for the host. That is AWS, or a host key that you already know.
      - Once the keys are pinned, ssh accepts no others from this host for the rest of the run.
        P(gatehouse.core.pinned_ssh_args#lookup) does the same in later runs.
      - The play must not gather facts before the role, unless the connection is already pinned.
      - Vault's settings come from the same places as those of P(gatehouse.core.vault_secret#lookup). Delivery uses the
        play's become.
      - Every connection to the host is blocked from the start of the role until the host is verified. Using the role
        again in the same run gives a refused host a second try.
      - An enrolled host joins the group C(node_enrolled). Its identity is in C(node_enroll_node), which has C(id),
        C(attestor) and C(ssh_host_keys). The files that changed are in C(node_enroll_delivery.files).
      - Any other host fails and joins the group C(node_refused). C(node_enroll_refusal) has the C(reason) and a C(msg).
        The manual's page on node identity lists the reasons.
      - The role supports check mode. A second run changes nothing.
      - None of these variables may be, or refer to, a fact that the host returned.
    options:
      node_enroll_attestor:
        description:
          - What vouches for the host.
          - V(aws) has AWS confirm that the host is the EC2 instance in your inventory.
          - V(host_key) accepts only a server that holds a key in O(node_enroll_host_key).
          - V(first_use) trusts whichever server answers the first time, which proves nothing. After that it accepts
            only the recorded key, so it needs O(node_enroll_registry).
        type: str
        choices: [aws, host_key, first_use]
        default: aws
        version_added: 0.3.0
      node_enroll_id:
        description:
          - The node's ID under the attestors V(host_key) and V(first_use). Defaults to the inventory name.
          - An ID has at most 64 lower-case letters, digits, dots, hyphens and underscores.
          - Under V(aws), the ID is always the instance ID.
        type: str
        version_added: 0.3.0
      node_enroll_host_key:
        description:
          - The host's public ssh keys or their C(SHA256:) fingerprints, for the attestor V(host_key).
          - Get them from whoever built the host, and not from the host over the network.
        type: list
        elements: str
        version_added: 0.3.0
      node_enroll_registry:
        description:
          - A folder in KV version 2, such as V(secret/nodes). The role keeps one record there for each node.
          - The record shows the node's host keys, certificates and secrets. It is written before anything is delivered.
          - Set it in the inventory, where P(gatehouse.core.pinned_ssh_args#lookup) finds it too.
          - V(false) keeps one host out of the registry.
        type: str
        version_added: 0.3.0
      node_enroll_roles:
        description: The IAM roles that a node may have, as names or ARNs. The attestor V(aws) requires it.
        type: list
        elements: str
      node_enroll_accounts:
        description: The accounts that a node may be in. Defaults to the controller's own.
        type: list
        elements: str
      node_enroll_region:
        description: The node's region. Defaults to what the aws_ec2 inventory sets, then to E(AWS_REGION).
        type: str
      node_enroll_instance_id:
        description:
          - The instance that the host must be. Defaults to the variable C(instance_id).
          - With neither, the host is matched by its address, with a warning.
        type: str
      node_enroll_vpc_id:
        description: The VPC that the instance must be in.
        type: str
      node_enroll_wait:
        description:
          - How many seconds to wait for a node that is still booting.
          - The role waits while ssh cannot log in, and while EC2's metadata service has no credentials. It tries no
            other refusal again.
          - An EC2 instance that is stopped or terminated is refused at once.
        type: int
        default: 0
        version_added: 0.2.0
      node_enroll_use_instance_id_for_node_name:
        description: Make the instance ID the node's name, and the first name in its certificate.
        type: bool
        default: false
      node_enroll_metadata_endpoint:
        description: The base URL at which the node finds its metadata service, if not EC2's own.
        type: str
      node_enroll_host_key_files:
        description:
          - The files with the node's public ssh host keys, as paths or glob patterns.
          - The attestor V(aws) vouches for the keys in them. Host certificates are stored beside them.
        type: list
        elements: str
        default: [/etc/ssh/ssh_host_*_key.pub]
      node_enroll_aws:
        description:
          - How the controller asks AWS about this host. The usual C(AWS_*) variables apply to what is not given.
          - C(module_defaults) do not reach the role.
        type: dict
        options:
          profile:
            description: A profile in the controller's AWS configuration.
            type: str
          access_key:
            description: An access key ID.
            type: str
          secret_key:
            description: Its secret key.
            type: str
          session_token:
            description: Its session token.
            type: str
          assume_role_arn:
            description: A role to assume first, such as one in the node's account.
            type: str
          endpoint_url:
            description: One URL for STS, EC2 and IAM, in place of AWS's own.
            type: str
          aws_ca_bundle:
            description: A file with the certificate authorities to trust.
            type: path
      node_enroll_pin:
        description:
          - Pin the host keys. Only ssh can be pinned, so any other transport is refused unless this is false.
          - Without a pin, only the connection's own checks tie later tasks to the verified instance.
          - Only the attestor V(aws) works without a pin.
        type: bool
        default: true
      node_enroll_known_hosts:
        description: The controller's file of pins. Give it no other use.
        type: str
        default: ~/.ansible/gatehouse_known_hosts
      node_enroll_secrets:
        description: The Vault secrets to deliver. Missing directories are created.
        type: list
        elements: dict
        default: []
        options:
          path:
            description: The secret, as C(vault kv get) takes it.
            type: str
            required: true
          field:
            description: The field to write, with no newline added. Without it, the file holds the whole secret as JSON.
            type: str
          dest:
            description: The file on the node.
            type: str
            required: true
          owner:
            description: The file's owner. Defaults to the user as whom the task runs.
            type: str
          group:
            description: The file's group. Without it, a file that exists keeps its group.
            type: str
          mode:
            description: The file's permissions.
            type: raw
            default: "0600"
      node_enroll_certificate:
        description:
          - A TLS certificate from Vault's PKI engine. It is for an EC2 node's verified C(certificate_names), or for any
            other node's ID.
          - The private key is made on the node, with its C(openssl) program, and stays there.
          - The certificate is renewed in the last third of its life, or when its names, key or issuer change.
          - A revoked certificate is replaced, and gets a new key.
        type: dict
        options:
          role:
            description: The PKI role that signs.
            type: str
            required: true
          mount:
            description: Where the PKI engine is mounted.
            type: str
            default: pki
          ttl:
            description: The lifetime to ask for, such as V(72h). Defaults to the PKI role's.
            type: str
          dest:
            description: The file on the node for the certificate, which its issuers follow.
            type: str
            required: true
          key_dest:
            description: The file on the node for the private key. A key that is already there is kept.
            type: str
            required: true
          key_type:
            description: The type of a new key. It must suit the PKI role.
            type: str
            choices: [rsa, ec]
            default: rsa
          key_bits:
            description:
              - The size of a new key, such as V(4096) for RSA or V(384) for EC.
              - Defaults to the PKI role's size if the role can be read, and otherwise to RSA 2048 or P-256.
            type: int
            version_added: 0.3.0
          owner:
            description: The owner of both files. Defaults to the user as whom the task runs.
            type: str
          group:
            description: The group of both files. Without it, a file that exists keeps its group.
            type: str
          mode:
            description: The certificate's permissions.
            type: raw
            default: "0644"
          key_mode:
            description: The key's permissions.
            type: raw
            default: "0600"
      node_enroll_login:
        description:
          - A client certificate with which the node itself logs in to Vault's C(cert) auth method.
          - Its common name is the node's ID. The private key is made on the node, and stays there.
          - It is renewed like O(node_enroll_certificate).
          - It needs O(node_enroll_registry), so that it can be withdrawn.
        type: dict
        version_added: 0.3.0
        options:
          role:
            description: The PKI role that signs.
            type: str
            required: true
          mount:
            description: Where the PKI engine is mounted. Its CA must sign nothing but logins.
            type: str
            required: true
          auth:
            description: Where the C(cert) auth method is mounted.
            type: str
            default: cert
          ttl:
            description: The lifetime to ask for, such as V(72h). Defaults to the PKI role's.
            type: str
          dest:
            description: The file on the node for the certificate, which its issuers follow.
            type: str
            required: true
          key_dest:
            description: The file on the node for the private key. A key that is already there is kept.
            type: str
            required: true
          key_type:
            description: The type of a new key. It must suit the PKI role.
            type: str
            choices: [rsa, ec]
            default: rsa
          key_bits:
            description:
              - The size of a new key, such as V(4096) for RSA or V(384) for EC.
              - Defaults to the PKI role's size if the role can be read, and otherwise to RSA 2048 or P-256.
            type: int
          owner:
            description: The owner of both files. Defaults to the user as whom the task runs.
            type: str
          group:
            description: The group of both files. Without it, a file that exists keeps its group.
            type: str
          mode:
            description: The certificate's permissions.
            type: raw
            default: "0644"
          key_mode:
            description: The key's permissions.
            type: raw
            default: "0600"
      node_enroll_rotate:
        description:
          - Replace the keys and certificates of O(node_enroll_certificate) and O(node_enroll_login), once in this run.
          - The old certificates are revoked. Pass it with C(-e).
        type: bool
        default: false
        version_added: 0.3.0
      node_enroll_host_certificate:
        description:
          - Certificates from Vault's ssh engine for the verified host keys. Their only
            principal is C(ID.DOMAIN). P(gatehouse.core.pinned_ssh_args#lookup) then needs no file of pins.
          - Each is stored beside its key, as C(KEY-cert.pub), which usually takes become.
          - It is renewed in the last third of its life, or when the key, the name or the CA has changed.
        type: dict
        version_added: 0.2.0
        options:
          role:
            description: The role of the ssh engine that signs. It must allow host certificates below the domain.
            type: str
            required: true
          mount:
            description: Where the ssh engine is mounted.
            type: str
            default: ssh
          domain:
            description: The end of the principal, such as V(nodes.example). It need not exist in DNS.
            type: str
            required: true
          ttl:
            description: The lifetime to ask for, such as V(720h). Defaults to the Vault role's.
            type: str
          configure_sshd:
            description:
              - Add C(HostCertificate) to the configuration of the sshd that serves this connection, check it with
                C(sshd -t), and reload. A failure leaves the old configuration.
            type: bool
            default: true
    examples: |
      - name: Hand a password to a host whose key is known
        hosts: db1
        gather_facts: false
        roles:
          - role: gatehouse.core.node_enroll
            node_enroll_attestor: host_key
            node_enroll_host_key: SHA256:uNiVztksCsDhcc0u9e8BujQXVUpKZIDTMczCvj3tD2s
            node_enroll_secrets:
              - path: secret/app
                field: password
                dest: ~/app/password

      - name: Hand a password to the web servers that prove who they are
        hosts: web
        gather_facts: false
        roles:
          - role: gatehouse.core.node_enroll
            node_enroll_roles: [web-node]
            node_enroll_secrets:
              - path: secret/app
                field: password
                dest: ~/app/password
