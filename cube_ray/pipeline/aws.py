"""What `ray up cluster.yaml` sets up on AWS before Ray's own provider takes over.

Ray opens SSH to the world in any security group that it makes, gives workers no role, and does
not let the head pass them one.
"""

import copy
import ipaddress
import json
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import boto3
from botocore.exceptions import BotoCoreError, ClientError
from click import ClickException, secho
from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
from ray.autoscaler._private.util import with_envs

Statement = dict[str, Any]
SECONDS_FOR_A_NEW_ROLE = 15  # until EC2 knows of it
WIDEST_RANGE = 8  # bits of prefix


class ClosedAWSProvider(AWSNodeProvider):
    @staticmethod
    def bootstrap_config(cluster_config: dict[str, Any]) -> dict[str, Any]:
        config = copy.deepcopy(cluster_config)
        provider, cluster = config["provider"], config["cluster_name"]
        ranges, bucket = _address_ranges(provider["ssh_from"]), _bucket(provider["store"])
        aws = boto3.Session(region_name=provider["region"])
        name = f"{cluster}-{provider['region']}"  # roles belong to no region
        try:
            aws.client("s3").head_bucket(Bucket=bucket)
        except (BotoCoreError, ClientError) as error:
            # No error, since `ray down` comes this way too.
            secho(f"Warning: cannot use the bucket {bucket} of `store`: {error}", fg="red")
        try:
            group = _security_group(aws.client("ec2"), name, ranges, provider.get("vpc"))
            storing = _storage_rights(bucket, provider.get("readable_buckets", ()))
            worker_role = _role(aws.client("iam"), f"{name}-worker", storing)
            _role(aws.client("iam"), f"{name}-head", storing + _head_rights(cluster, worker_role))
        except (BotoCoreError, ClientError) as error:
            raise ClickException(f"Cannot set up the security group and roles: {error}") from None

        for kind, node in config["available_node_types"].items():
            role = "head" if kind == config["head_node_type"] else "worker"
            node["node_config"]["IamInstanceProfile"] = {"Name": f"{name}-{role}"}
            node["node_config"]["SecurityGroupIds"] = [group]
        exported = {"CUBE_RAY_STORE": provider["store"], "AWS_DEFAULT_REGION": provider["region"]}
        for commands in ("head_start_ray_commands", "worker_start_ray_commands"):
            config[commands] = with_envs(config[commands], exported)
        provider["type"] = "aws"
        del provider["module"]
        return AWSNodeProvider.bootstrap_config(config)


def _address_ranges(given: str | Sequence[str]) -> list[str]:
    try:
        ranges = [
            ipaddress.IPv4Network(each, strict=False)
            for each in ([given] if isinstance(given, str) else given)
        ]
    except ValueError:
        ranges = []
    if not ranges or any(each.prefixlen < WIDEST_RANGE for each in ranges):
        raise ClickException(
            f"Set `ssh_from` to your own address range, such as [203.0.113.7/32], not {given}."
        )
    return sorted(set(map(str, ranges)))


def _bucket(store: str) -> str:
    if match := re.fullmatch(r"s3://([a-z0-9.-]+)(/[\w./-]*)?", store):
        return match[1]
    raise ClickException(f"Set `store` to s3://bucket/prefix, in a bucket of yours, not {store}.")


def _security_group(ec2: Any, name: str, ranges: Sequence[str], vpc: str | None) -> str:
    """Admits the cluster's own nodes, SSH from `ranges`, and nothing else."""
    vpc = vpc or _default_vpc(ec2)
    filters = [{"Name": "group-name", "Values": [name]}, {"Name": "vpc-id", "Values": [vpc]}]
    if not ec2.describe_security_groups(Filters=filters)["SecurityGroups"]:
        made = ec2.create_security_group(GroupName=name, VpcId=vpc, Description="cube-ray's nodes")
        ec2.get_waiter("security_group_exists").wait(GroupIds=[made["GroupId"]])
    (found,) = ec2.describe_security_groups(Filters=filters)["SecurityGroups"]
    group = found["GroupId"]
    among_nodes = {"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": group}]}
    ssh = {"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22}
    # The rule among nodes stays, because a cluster may be running.
    if outside := [rule for rule in found["IpPermissions"] if not rule["UserIdGroupPairs"]]:
        ec2.revoke_security_group_ingress(GroupId=group, IpPermissions=outside)
    rules: list[Any] = [ssh | {"IpRanges": [{"CidrIp": each} for each in ranges]}]
    if len(outside) == len(found["IpPermissions"]):
        rules.append(among_nodes)
    ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=rules)
    return group


def _default_vpc(ec2: Any) -> str:
    for vpc in ec2.describe_vpcs()["Vpcs"]:
        if vpc["IsDefault"]:
            return vpc["VpcId"]
    raise ClickException("The region has no default VPC. Give one as `vpc`, under `provider`.")


def _role(iam: Any, name: str, rights: Sequence[Statement]) -> str:
    """Make or update a role, and an instance profile of the same name. Returns the role's ARN."""
    trust = _allow("sts:AssumeRole", Principal={"Service": "ec2.amazonaws.com"})
    with suppress(iam.exceptions.EntityAlreadyExistsException):
        iam.create_role(RoleName=name, AssumeRolePolicyDocument=_policy([trust]))
    iam.put_role_policy(RoleName=name, PolicyName="cube-ray", PolicyDocument=_policy(rights))
    with suppress(iam.exceptions.EntityAlreadyExistsException):
        iam.create_instance_profile(InstanceProfileName=name)
    if not iam.get_instance_profile(InstanceProfileName=name)["InstanceProfile"]["Roles"]:
        iam.add_role_to_instance_profile(InstanceProfileName=name, RoleName=name)
        time.sleep(SECONDS_FOR_A_NEW_ROLE)
    return iam.get_role(RoleName=name)["Role"]["Arn"]


def _storage_rights(bucket: str, readable: Sequence[str]) -> list[Statement]:
    buckets = [f"arn:aws:s3:::{name}" for name in (bucket, *readable)]
    objects = [f"{each}/*" for each in buckets]
    return [
        _allow("s3:ListBucket", Resource=buckets),
        _allow("s3:GetObject", Resource=objects),
        _allow("s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload", Resource=objects[0]),
    ]


def _head_rights(cluster: str, worker_role: str) -> list[Statement]:
    """What the autoscaler needs to start workers, and to stop those of this cluster."""
    ours = {"StringEquals": {"aws:ResourceTag/ray-cluster-name": cluster}}
    launching = {"StringEquals": {"ec2:CreateAction": "RunInstances"}}
    spot = {"StringEquals": {"iam:AWSServiceName": "spot.amazonaws.com"}}
    return [
        _allow("ec2:Describe*", "ec2:RunInstances", Resource="*"),
        _allow("ec2:CreateTags", Resource="*", Condition=launching),
        _allow("ec2:CreateTags", "ec2:TerminateInstances", Resource="*", Condition=ours),
        _allow("iam:PassRole", Resource=worker_role),
        _allow("iam:CreateServiceLinkedRole", Resource="*", Condition=spot),
        _allow("ssm:GetParameters", Resource="arn:aws:ssm:*::parameter/aws/service/*"),
    ]


def _allow(*actions: str, **where: str | Sequence[str] | Mapping[str, Any]) -> Statement:
    return {"Effect": "Allow", "Action": actions, **where}


def _policy(statements: Sequence[Statement]) -> str:
    return json.dumps({"Version": "2012-10-17", "Statement": statements})
