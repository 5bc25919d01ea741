"""An `ssh` that connects to nothing and reports its arguments, and small builders for connection tests."""

import base64
import os
import re
import shlex
import shutil
import subprocess

from . import cores, downloads

SPEC = "gatehouse.core.connection_spec"
JUMP_ARGS = "{{ lookup('gatehouse.core.ssh_jump_args') }}"
KEY_VARIABLE = cores.Feature("ansible_private_key", since="2.19")

RECORDING_SSH = r"""#!/bin/sh
for command; do :; done
case $command in *BECOME-SUCCESS*) printf '%s\n' "$command" | grep -o 'BECOME-SUCCESS-[a-z]*' ;; esac
printf '%s\0' "${0##*/}" "$@" | base64
"""


def install_recording_ssh(ansible, *names):
    for name in names:
        ansible.write(f"bin/{name}", RECORDING_SSH).chmod(0o755)


def handed_to_ssh(raw_result):
    """Return, as fields of a spec, what the recording ssh got from a `raw` task. Also return its options."""
    executable, *words, address, command = map(os.fsdecode, base64.b64decode(raw_result["stdout"]).split(b"\0")[:-1])
    options = {name: value.strip('"') for name, _, value in (word.partition("=") for word in words)}
    handed = {
        "transport": "ssh",
        "ssh_executable": executable,
        "remote_addr": address,
        "remote_user": options.get("User"),
        "port": int(options["Port"]) if "Port" in options else None,
        "private_key_file": options.get("IdentityFile"),
        "timeout": int(options["ConnectTimeout"]),
        "become": "BECOME-SUCCESS" in command,
    }
    if handed["become"]:
        # `sudo FLAGS -u USER /bin/sh -c ...` or `su FLAGS USER -c ...`
        exe, *flags, user = shlex.split(re.split(r" /bin/sh -c | -c ", command)[0])
        method = "sudo" if flags[-1:] == ["-u"] else "su"
        flags = flags[:-1] if method == "sudo" else flags
        handed |= {"become_method": method, "become_exe": exe, "become_user": user, "sudo_args": flags}
    return handed, words


def certify(authority, key, stem, principals, validity="+1h"):
    """Sign a key's public half, and return the certificate's file."""
    public = shutil.copy(f"{key}.pub", f"{stem}.pub")
    signing = ["-s", authority, "-I", "test", "-n", principals, "-V", validity]
    subprocess.run([downloads.program("ssh-keygen"), "-q", *signing, public], check=True)
    return f"{stem}-cert.pub"


def spec_task(name, keywords=None, **arguments):
    return {"name": name, SPEC: arguments, "ignore_errors": True, **(keywords or {})}


def show(name, expression, **keywords):
    """A task whose `msg` is the expression's value."""
    return {"name": name, "debug": {"msg": "{{ " + expression + " }}"}, "ignore_errors": True, **keywords}


def some(mapping, names):
    return {name: mapping[name] for name in names}
