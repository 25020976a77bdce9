"""cluster.yaml, through Ray's own launcher code, against moto."""

import json
import shlex
import shutil
import tomllib
from pathlib import Path

import boto3
import pytest
import yaml
from click import ClickException
from moto import mock_aws
from packaging.specifiers import SpecifierSet
from ray.autoscaler._private import commands, providers
from ray.autoscaler._private.aws import utils
from ray.autoscaler.v2.instance_manager.config import AutoscalingConfig

from cube_ray.pipeline.capacity import most_gpus
from tests.cluster.machines import PROJECT

SHIPPED = (PROJECT / "cluster.yaml").read_text()
REGION = "eu-central-1"


def edited(address="203.0.113.7/32", bucket="my-lab"):
    """As a user would: only on the marked lines."""
    edits = {"YOUR-ADDRESS/32": address, "YOUR-BUCKET": bucket, "us-east-1": REGION}
    lines = SHIPPED.splitlines()
    for old, new in edits.items():
        lines = [line.replace(old, new) if "# EDIT" in line else line for line in lines]
    return yaml.safe_load("\n".join(lines))


def bootstrap(config):
    return commands._bootstrap_config(config, no_config_cache=True)


@pytest.fixture
def ec2(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))  # Ray saves its key pair there
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_ENDPOINT_URL", "AWS_PROFILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("cube_ray.pipeline.aws.SECONDS_FOR_A_NEW_ROLE", 0)
    with mock_aws():
        boto3.client("s3", "us-east-1").create_bucket(Bucket="my-lab")
        yield boto3.client("ec2", REGION)
    for cached in (utils.resource_cache, utils.client_cache):
        cached.cache_clear()
    providers._clear_provider_cache()


def launch(config, kind, ec2):
    provider = providers._get_node_provider(config["provider"], config["cluster_name"])
    requests = []
    events = provider.ec2_fail_fast.meta.client.meta.events
    events.register(
        "provide-client-params.ec2.RunInstances", lambda params, **_: requests.append(params)
    )
    (name,) = provider.create_node(config["available_node_types"][kind]["node_config"], {}, 1)
    (reservation,) = ec2.describe_instances(InstanceIds=[name])["Reservations"]
    return reservation["Instances"][0], requests[0]


def rights(instance):
    iam = boto3.client("iam", REGION)
    name = instance["IamInstanceProfile"]["Arn"].split("/")[-1]
    (role,) = iam.get_instance_profile(InstanceProfileName=name)["InstanceProfile"]["Roles"]
    policy = iam.get_role_policy(RoleName=role["RoleName"], PolicyName="cube-ray")
    statements = policy["PolicyDocument"]["Statement"]
    return role["Arn"], {action: s["Resource"] for s in statements for action in s["Action"]}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Could not find AMI")
def test_the_nodes_are_closed_to_the_world_and_may_use_the_bucket(ec2):
    bootstrap(edited(address="198.51.100.0/24"))
    config = bootstrap(edited())  # the user has moved, and runs `ray up` again
    (head, _), (worker, request) = launch(config, "head", ec2), launch(config, "gpu_spot", ec2)

    (group,) = {g["GroupId"] for node in (head, worker) for g in node["SecurityGroups"]}
    rules = ec2.describe_security_groups(GroupIds=[group])["SecurityGroups"][0]["IpPermissions"]
    outside = [(r["FromPort"], r["ToPort"], ip["CidrIp"]) for r in rules for ip in r["IpRanges"]]
    assert outside == [(22, 22, "203.0.113.7/32")]
    assert [pair["GroupId"] for rule in rules for pair in rule["UserIdGroupPairs"]] == [group]

    worker_role, allowed = rights(worker)
    assert allowed["s3:PutObject"] == "arn:aws:s3:::my-lab/*"
    assert all(action.startswith("s3:") for action in allowed)
    assert rights(head)[1]["iam:PassRole"] == worker_role

    assert (head.get("InstanceLifecycle"), worker.get("InstanceLifecycle")) == (None, "spot")
    assert request["MetadataOptions"] == {"HttpTokens": "required"}
    for node in (head, worker):
        disks = [disk["Ebs"]["VolumeId"] for disk in node["BlockDeviceMappings"]]
        assert [v["Size"] for v in ec2.describe_volumes(VolumeIds=disks)["Volumes"]] == [300]

    start = config["head_start_ray_commands"][-1]
    assert "export CUBE_RAY_STORE=s3://my-lab/cube-ray;" in start
    assert "--dashboard-host=127.0.0.1" in start
    assert config["auth_mode"] == "token"

    # What the head is sent: its autoscaler must accept it, and a run learns its GPUs from it.
    provider = providers._get_node_provider(config["provider"], config["cluster_name"])
    _, file = commands._set_up_config_for_head_node(config, provider, False, False)
    on_the_head = json.loads(Path(file.name).read_text())
    shutil.copy(config["auth"]["ssh_private_key"], Path.home() / "ray_bootstrap_key.pem")
    kinds = AutoscalingConfig(on_the_head, skip_content_hash=True).get_node_type_configs()
    assert kinds["gpu_spot"].resources["CPU"] == 8
    assert (kinds["gpu_spot"].min_worker_nodes, most_gpus(on_the_head)) == (0, 8)


@pytest.mark.parametrize(
    ("config", "culprit"),
    [
        (yaml.safe_load(SHIPPED), "ssh_from"),
        (edited(address="0.0.0.0/0"), "ssh_from"),
        (edited(bucket="YOUR-BUCKET"), "store"),
    ],
)
def test_a_file_that_is_unedited_or_open_to_the_world_is_refused(ec2, config, culprit):
    provider = providers._import_external(config["provider"])
    with pytest.raises(ClickException, match=f"Set `{culprit}`"):
        provider.bootstrap_config(config)


def test_nodes_install_what_pyproject_says_and_nothing_else():
    config = yaml.safe_load(SHIPPED)
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    for needed in ("pyproject.toml", project["readme"], "cube_ray", "jobs", "configs"):
        assert (PROJECT / config["file_mounts"][f"~/cube-ray/{needed}"]).exists()

    (head,), (worker,) = config["head_setup_commands"], config["worker_setup_commands"]
    assert shlex.split(head)[1:4] == ["sync", "--project", "~/cube-ray"]
    assert worker == f"{head} --frozen"
    assert config["cluster_synced_files"] == ["~/cube-ray/uv.lock"]
    (installs,) = [each for each in config["setup_commands"] if "pip install" in each]
    assert installs.split()[-1].startswith("uv==")
    assert shlex.split(head)[-1] in SpecifierSet(project["requires-python"])


def test_the_driver_that_cluster_yaml_asks_for_is_that_of_the_pinned_torch():
    import torch

    if not torch.version.cuda:
        pytest.skip("this torch was built without CUDA")
    assert f"CUDA {torch.version.cuda.split('.')[0]}:" in SHIPPED


def test_the_limit_on_all_workers_caps_the_gpus():
    kinds = {
        "cpu": {"max_workers": 9},
        "small": {"max_workers": 5, "resources": {"GPU": 1}},
        "large": {"max_workers": 1, "resources": {"GPU": 4}},
    }
    assert most_gpus({"max_workers": 3, "available_node_types": kinds}) == 6
    assert most_gpus({}) == 0
