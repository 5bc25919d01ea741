"""Lets a play name Mitogen's strategies."""

import importlib.util
from pathlib import Path

PLUGINS = Path(importlib.util.find_spec("ansible_mitogen").origin).parent / "plugins"
ENVIRONMENT = {f"ANSIBLE_{kind.upper()}_PLUGINS": PLUGINS / kind for kind in ("strategy", "action")}
