"""With `$RIG_UNMASKED` set, makes a core that masks secrets print them, as an older core does."""

import os
import sys

from ansible.plugins.callback import CallbackBase

if os.environ.get("RIG_UNMASKED") and (secrets := sys.modules.get("ansible.module_utils._internal._secrets")):
    secrets.SecretMasker.mask_string = lambda _masker, text, **_options: text


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "unmasked"
    CALLBACK_NEEDS_ENABLED = True
