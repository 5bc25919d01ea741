# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The base class of the collection's lookups."""

from __future__ import annotations

import abc
import contextlib
import json
import os
import sys
from typing import Any

from ansible import constants as C
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.plugins.lookup import LookupBase
from ansible.utils.display import Display

from .._util.errors import GatehouseError
from .broker import run_directory
from .internals.versions import LookupFailure, as_data, check_mode_keyword, keep_types
from .options import in_ansible_cfg, load_lookup, spellings, suggestion

SUFFIX = ".gatehouse-options"
DOCUMENTATION_KEYS = ("description", "version_added", "version_added_collection")


class Lookup(LookupBase):
    """Runs a subclass's `find`, warns of unknown options, and reports our errors as Ansible's.

    Each worker loads a lookup anew, and parsing its documentation takes longer than asking Vault. So the first
    worker leaves the option definitions in the run's temporary directory. The others register them as the class is
    defined, and Ansible's loader then parses nothing.
    """

    _templar: Any
    _definitions_shared = False

    def __init_subclass__(cls) -> None:
        if cls.__name__ != "LookupModule":  # A base class has no options.
            return
        with contextlib.suppress(OSError), open(_definitions_file(cls.__module__), "rb", buffering=0) as file:
            C.config.initialize_plugin_configuration_definitions("lookup", cls.__module__, json.load(file))
            cls._definitions_shared = True

    @abc.abstractmethod
    def find(self, terms: list[Any], variables: dict[str, Any], options_given: dict[str, Any]) -> list[Any]:
        """Return the lookup's entries, or raise GatehouseError."""

    def run(self, terms: list[Any], variables: dict[str, Any] | None = None, **kwargs: Any) -> list[Any]:
        """Return the entries of `find`, in a form that Ansible does not template."""
        if not self._definitions_shared:
            self._share_definitions()
        kwargs.pop("wantlist", None)  # `with_NAME` passes it.
        if kwargs:
            self._warn_of_unknown(kwargs)
        try:
            entries = list(as_data(self.find(terms, variables or {}, kwargs)))
        except GatehouseError as error:
            raise LookupFailure(str(error)) from None
        keep_types(str(self.ansible_name), terms, kwargs, entries)
        return entries

    def in_check_mode(self) -> bool:
        """Tell whether the task runs in check mode. The variable `ansible_check_mode` would miss the keyword."""
        wanted = check_mode_keyword()
        return bool(boolean(self._templar.template(wanted)) if isinstance(wanted, str) else wanted)

    def _warn_of_unknown(self, given: dict[str, Any]) -> None:
        known = spellings(self.option_definitions)
        for name in given:
            if name not in known:
                hint = suggestion(name, known)
                Display().warning(f"The lookup {self.ansible_name} has no option '{name}', and ignores it.{hint}")

    def _share_definitions(self) -> None:
        """Leave the option definitions for later workers, without what cannot affect an option's value in this run."""
        from .._util.files import write_atomically

        definitions = {}
        for name, option in self.option_definitions.items():
            unused = DOCUMENTATION_KEYS if in_ansible_cfg(option) else (*DOCUMENTATION_KEYS, "ini")
            definitions[name] = {key: value for key, value in option.items() if key not in unused}
        with contextlib.suppress(OSError):
            write_atomically(_definitions_file(type(self).__module__), json.dumps(definitions).encode())
        type(self)._definitions_shared = True


def load_lookups_in_use() -> None:
    """Load each lookup that a worker has run into Ansible's main process, so that later workers inherit it."""
    for file in os.listdir(run_directory()):
        if file.endswith(SUFFIX) and (module := file.removesuffix(SUFFIX)) not in sys.modules:
            load_lookup(module.rpartition(".")[2], templar=None)


def _definitions_file(plugin: str) -> str:
    return f"{run_directory()}/{plugin}{SUFFIX}"
