"""The environment for a run whose output must hold no secret.

ansible-core 2.22 masks the secrets that we tell it of, so such a test would pass there even if we printed one. The
setting `mask: none` is not enough, because it leaves credentials masked. `callbacks/unmasked.py` shows those too.
"""

UNMASKED = {"ANSIBLE_HASHI_VAULT_MASK": "none", "RIG_UNMASKED": "true"}
