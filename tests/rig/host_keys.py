"""A public key's file, in the two forms that node_enroll_host_key takes."""

import subprocess

from . import downloads


def public_key_of(path):
    return " ".join(path.read_text().split()[:2])


def fingerprint_of(path):
    return subprocess.check_output([downloads.program("ssh-keygen"), "-lf", path], text=True).split()[1]
