# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The old names of two operations of the ssh engine, until the table of operations has the new ones."""

from . import ssh

authority = ssh.host_ca
sign = ssh.sign_host_keys
