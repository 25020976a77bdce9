# An AWS cluster: a CPU head, and GPU workers that start when there is work and stop when there is
# none. Change the three lines marked EDIT, then run `ray up cluster.yaml` in this folder.
# docs/cluster.md has the steps that follow, and the costs.
cluster_name: cube-ray
auth_mode: token
max_workers: 8
upscaling_speed: 8
idle_timeout_minutes: 5

provider:
  # Ray's AWS provider, with a security group and roles of our own: Ray's would open SSH to the
  # world, and keep the workers out of S3.
  type: external
  module: cube_ray.pipeline.aws.ClosedAWSProvider
  region: us-east-1                   # EDIT: the region of your bucket
  ssh_from: [YOUR-ADDRESS/32]         # EDIT: your address range, such as 203.0.113.7/32
  store: s3://YOUR-BUCKET/cube-ray    # EDIT: a bucket that exists. Jobs get it as CUBE_RAY_STORE
  readable_buckets: []                # other buckets, if your data is not in the store's
  cache_stopped_nodes: false          # a stopped node still pays for its disk

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    node_config: &machine
      InstanceType: m6i.2xlarge
      # Ubuntu 24.04 with NVIDIA's current driver. torch needs one for CUDA 13: 580 or later.
      ImageId: resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:  # for the image, downloads, weights and a copy of each participant
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 300, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
  gpu_spot:
    min_workers: 0
    max_workers: 8
    resources: {GPU: 1}
    node_config:
      <<: *machine
      InstanceType: g5.2xlarge
      InstanceMarketOptions: {MarketType: spot}
  gpu_on_demand:  # if spot instances are scarce, move the 8 here
    min_workers: 0
    max_workers: 0
    resources: {GPU: 1}
    node_config:
      <<: *machine
      InstanceType: g5.2xlarge

# Not the whole folder, since Ray would read .venv and data/ to hash them.
file_mounts:
  ~/cube-ray/cube_ray: cube_ray
  ~/cube-ray/jobs: jobs
  ~/cube-ray/configs: configs
  ~/cube-ray/pyproject.toml: pyproject.toml
  ~/cube-ray/README.md: README.md
rsync_exclude: ["**/__pycache__"]
# The head resolves pyproject.toml, and workers install exactly that, however late they start.
cluster_synced_files: [~/cube-ray/uv.lock]

initialization_commands: []
setup_commands:
  - >-
    python3 -m pip --version ||
    (sudo apt-get update && sudo apt-get -o DPkg::Lock::Timeout=600 install -y python3-pip)
  - test -x ~/uv/bin/uv || python3 -m pip install --target ~/uv uv==0.14.0
  - >-
    grep -q cube-ray/.venv ~/.bashrc ||
    echo 'export PATH=~/cube-ray/.venv/bin:$PATH' >> ~/.bashrc
head_setup_commands:
  - ~/uv/bin/uv sync --project ~/cube-ray --no-dev --managed-python --python 3.12
worker_setup_commands:
  - ~/uv/bin/uv sync --project ~/cube-ray --no-dev --managed-python --python 3.12 --frozen

# A job without --working-dir runs in the folder where Ray was started.
head_start_ray_commands:
  - ray stop
  - >-
    cd ~/cube-ray && ulimit -n hard &&
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - cd ~/cube-ray && ulimit -n hard && ray start --address=$RAY_HEAD_IP:6379
