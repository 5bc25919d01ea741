"""STS, EC2 and IAM on loopback: moto behind a front that checks signatures, and a metadata service for each instance.

A test makes its own users and instances, and a fault hits one signer alone, so many tests can share one `AWS`.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import datetime
import ipaddress
import itertools
import os
import socket
import ssl
import uuid

# moto makes boto3 sessions, which must not read the user's settings. Its catalogue of images is slow to load.
for variable in [variable for variable in os.environ if variable.startswith("AWS_")]:
    del os.environ[variable]
os.environ.update(
    AWS_CONFIG_FILE=os.devnull,
    AWS_EC2_METADATA_DISABLED="true",
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    MOTO_EC2_LOAD_DEFAULT_AMIS="false",
)

from moto.ec2.models import ec2_backends
from moto.ec2.models.instances import Instance as MotoInstance
from moto.iam.models import iam_backends
from moto.sts.models import sts_backends

from .aws_front import Front
from .aws_http import Servers
from .aws_metadata import Metadata
from .sshd import Node, sshd

ACCOUNT, REGION = "111111111111", "us-east-1"
TRUST_POLICY = (
    '{"Version": "2012-10-17", "Statement": '
    '[{"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"}]}'
)


@dataclasses.dataclass(frozen=True)
class Credentials:
    """The keys of an IAM user or of a role's session, and the identity that they belong to."""

    access_key: str
    secret_key: str
    session_token: str | None
    account: str
    arn: str
    expires: datetime.datetime | None = None

    @property
    def options(self):
        """These credentials as a task's options."""
        return {name: value for name in ("access_key", "secret_key", "session_token") if (value := getattr(self, name))}

    @property
    def env(self):
        token = {"AWS_SESSION_TOKEN": self.session_token} if self.session_token else {}
        return {"AWS_ACCESS_KEY_ID": self.access_key, "AWS_SECRET_ACCESS_KEY": self.secret_key, **token}


@dataclasses.dataclass(frozen=True)
class Instance:
    """An emulated EC2 instance, with its own metadata service."""

    id: str
    address: str
    region: str
    vpc_id: str
    credentials: Credentials | None
    metadata: Metadata
    metadata_url: str
    moto: MotoInstance

    @property
    def variables(self):
        """What the aws_ec2 inventory says of this instance."""
        return {"instance_id": self.id, "placement": {"region": self.region}}

    @property
    def env(self):
        """The environment in which `aws_node_proof` finds this instance's metadata service without being told."""
        return {"AWS_EC2_METADATA_SERVICE_ENDPOINT": self.metadata_url}

    def set_state(self, name):
        self.moto._state.name = name


@dataclasses.dataclass(frozen=True)
class Ec2Node:
    """An emulated instance with a real sshd on its address."""

    instance: Instance
    sshd: Node

    @property
    def variables(self):
        """The inventory variables that reach this node, and let the role `node_enroll` find its host key."""
        host_keys = {"node_enroll_host_key_files": [str(self.sshd.host_key)]}
        return {**self.sshd.variables, **self.instance.variables, **host_keys}


class Ipv6Only(MotoInstance):
    """EC2 names such an instance after its ID, where moto needs an IPv4 address."""

    @property
    def private_dns_name(self):
        return f"{self.id}.ec2.internal"


class AWS:
    """Serves STS, EC2 and IAM at `url`. With `env`, a process is the user `controller` there."""

    def __enter__(self):
        self._stack = contextlib.ExitStack()
        self.servers = self._stack.enter_context(Servers())
        self.front = Front(self._register_session)
        self.url = self.servers.add(self.front)
        self._subnets = {}
        self._addresses = map(str, itertools.islice(ipaddress.ip_network("127.0.128.0/17").hosts(), 10, None))
        self.controller = self.user()
        self.env = {**self.controller.env, "AWS_ENDPOINT_URL": self.url, "AWS_REGION": REGION}
        return self

    def __exit__(self, *_):
        self._stack.close()

    def serve_tls(self, pair):
        """Return an https URL of the same services, with a certificate from `tls.issue`."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(pair.cert, pair.key)
        return self.servers.add(self.front, context)

    def user(self, account=ACCOUNT):
        """Return the credentials of a new IAM user."""
        with self.front.moto_lock:
            iam = iam_backends[account]["aws"]
            user = iam.create_user(REGION, f"user-{uuid.uuid4().hex[:8]}")
            key = iam.create_access_key(user.name)
        return self._register(Credentials(key.access_key_id, key.secret_access_key, None, account, user.arn))

    def role(self, name, account=ACCOUNT, path="/"):
        """Return the ARN of a role, made on first use together with the instance profile NAME-profile."""
        with self.front.moto_lock:
            iam = iam_backends[account]["aws"]
            if f"{name}-profile" not in iam.instance_profiles:
                iam.create_role(name, TRUST_POLICY, path, None, "", [], None)
                iam.create_instance_profile(f"{name}-profile", path, [name])
            return iam.get_role(name).arn

    def assume(self, role, session_name, account=ACCOUNT, seconds=21600):
        """Return credentials of a role, under a session name that the caller chooses."""
        with self.front.moto_lock:
            arn = self.role(role, account)
            sts_backends[account]["aws"].assume_role(REGION, session_name, arn, None, seconds, None)
            return self._register_session(arn)

    def launch(self, address=None, *, role="web-node", account=ACCOUNT, region=REGION, tags=None, more=(), public=None):
        """Return a new running instance. With `role=None` it has no profile.

        `address` is in 127.0.0.0/16, or IPv6 for an instance that has nothing else. `more` holds the addresses of
        further interfaces, and `public` is a public address.
        """
        address = address or next(self._addresses)
        with self.front.moto_lock:
            ec2, subnet = ec2_backends[account][region], self._subnet(account, region)
            interfaces = [
                {"DeviceIndex": index, "NetworkInterfaceId": self._interface(ec2, subnet, each).id}
                for index, each in enumerate([address, *more])
            ]
            (made,) = ec2.run_instances(
                *("ami-12345678", 1, None, []),
                nics=interfaces,
                region_name=region,
                is_instance_type_default=True,
                tags={"instance": tags or {}},
            ).instances
            made.nics[0].public_ip = public
            if ":" in address:
                made.__class__ = Ipv6Only
            credentials = role and self.assume(role, made.id, account)
            if role:
                ec2.associate_iam_instance_profile(made.id, f"{role}-profile")
        metadata = Metadata(made.id, region, role, credentials)
        return Instance(
            made.id, address, region, subnet.vpc_id, credentials, metadata, self.servers.add(metadata), made
        )

    @contextlib.contextmanager
    def node(self, folder, **launch):
        """Run a new instance with a real sshd on its address. `launch` goes to the method of that name."""
        instance = self.launch(**launch)
        with sshd(folder, instance.address, env=instance.env) as server:
            yield Ec2Node(instance, server)

    def inject(self, fault, action, signer, times=None):
        """Answer that signer's next calls of `action` (by default, all of them) with a fault from `aws_front`."""
        self.front.inject(fault, action, signer, times)

    def calls(self, signer):
        """Return how often that signer has called each action."""
        return collections.Counter(call.action for call in list(self.front.calls) if call.signer == signer)

    def closed_port(self, address="127.0.0.1"):
        """Return a port that refuses connections. One that is merely free could go to the next server."""
        holder = self._stack.enter_context(socket.socket())
        holder.bind((address, 0))
        return holder.getsockname()[1]

    def _register(self, credentials):
        self.front.keys[credentials.access_key] = credentials
        return credentials

    def _register_session(self, role_arn):
        made = sts_backends[role_arn.split(":")[4]]["aws"].assumed_roles[-1]
        expires = made.expiration.replace(tzinfo=datetime.timezone.utc)
        return self._register(
            Credentials(
                made.access_key_id, made.secret_access_key, made.session_token, made.account_id, made.arn, expires
            )
        )

    def _subnet(self, account, region):
        if (account, region) not in self._subnets:
            ec2 = ec2_backends[account][region]
            vpc = ec2.create_vpc("127.0.0.0/16")
            self._subnets[account, region] = ec2.create_subnet(vpc.id, "127.0.0.0/16")
        return self._subnets[account, region]

    @staticmethod
    def _interface(ec2, subnet, address):
        if ":" not in address:
            return ec2.create_network_interface(subnet, address)
        interface = ec2.create_network_interface(subnet, None, ipv6_addresses=[address])
        interface.private_ip_address, interface.private_ip_addresses = None, []
        return interface
