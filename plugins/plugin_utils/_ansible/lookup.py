# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The base of the collection's lookups."""

from __future__ import annotations

import abc
import contextlib
import json
import os
import sys
from typing import Any

from ansible import constants as C
from ansible import context
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.plugins.lookup import LookupBase
from ansible.utils.display import Display

from .._util.errors import GatehouseError
from .broker import run_directory
from .internals.versions import LookupFailure, as_data, current_task, keep_types
from .options import load_lookup, spellings, suggestion

SUFFIX = ".gatehouse-options"


def _definitions_file(plugin: str) -> str:
    return os.path.join(run_directory(), plugin + SUFFIX)


def load_lookups_in_use() -> None:
    """Load those that a worker has run into Ansible's main process, so that later workers inherit them."""
    for file in os.listdir(run_directory()):
        if file.endswith(SUFFIX) and (module := file.removesuffix(SUFFIX)) not in sys.modules:
            load_lookup(module.rpartition(".")[2], templar=None)


class Lookup(LookupBase):
    """Warns of unknown options, and reports our errors as Ansible's.

    Each worker loads a lookup anew, and parsing its documentation takes longer than asking Vault. So the first
    worker leaves the option definitions in the run's temporary directory, and the others register them before
    Ansible's loader would parse anything.
    """

    _templar: Any
    _definitions_shared = False

    def __init_subclass__(cls) -> None:
        with contextlib.suppress(OSError), open(_definitions_file(cls.__module__), "rb") as file:
            C.config.initialize_plugin_configuration_definitions("lookup", cls.__module__, json.load(file))
            cls._definitions_shared = True

    @abc.abstractmethod
    def find(self, terms: list[Any], variables: dict[str, Any], options_given: dict[str, Any]) -> list[Any]: ...

    def run(self, terms: list[Any], variables: dict[str, Any] | None = None, **kwargs: Any) -> list[Any]:
        if not self._definitions_shared:
            self._share_definitions()
        kwargs.pop("wantlist", None)  # `with_NAME` passes it.
        known = spellings(self.option_definitions)
        for name in (name for name in kwargs if name not in known):
            hint = suggestion(name, known)
            Display().warning(f"The lookup {self.ansible_name} has no option '{name}', and ignores it.{hint}")
        try:
            entries = list(as_data(self.find(terms, variables or {}, kwargs)))
        except GatehouseError as error:
            raise LookupFailure(str(error)) from None
        keep_types(str(self.ansible_name), terms, kwargs, entries)
        return entries

    def in_check_mode(self) -> bool:
        """Unlike the variable `ansible_check_mode`, this heeds the `check_mode` keyword."""
        wanted = task.check_mode if (task := current_task()) else context.CLIARGS.get("check")
        return bool(boolean(self._templar.template(wanted)) if isinstance(wanted, str) else wanted)

    def _share_definitions(self) -> None:
        path = _definitions_file(type(self).__module__)
        with contextlib.suppress(OSError):
            with open(f"{path}.{os.getpid()}", "w") as file:
                options = self.option_definitions
                file.write(json.dumps({name: {**options[name], "description": ""} for name in options}))
            os.replace(file.name, path)
        type(self)._definitions_shared = True
