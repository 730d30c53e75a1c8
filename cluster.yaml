# alzray on AWS: a CPU head, and GPU spot workers that come with a sweep and go after it.
# docs/clusters.md makes the bucket, the security group and the two roles, and fills in each YOUR_... below.
#
#   pip wheel --no-deps --wheel-dir dist PATH/TO/THE/CHECKOUT     # in the checkout itself, the path is .
#   ray up cluster.yaml
cluster_name: alzray
auth_mode: token
max_workers: 8
upscaling_speed: 8.0
idle_timeout_minutes: 30 # a new worker takes about 15 minutes to pull the image and install PyTorch

provider:
  type: aws
  region: YOUR_REGION
  cache_stopped_nodes: false # end machines rather than stop them, so that no disk outlives `ray down`

auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py311-gpu
  container_name: alzray
  run_options:
    - --ulimit nofile=65536:65536
    - --env AWS_DEFAULT_REGION=YOUR_REGION

# Keep SecurityGroupIds and IamInstanceProfile in every node type. Without them Ray opens SSH to the world,
# and gives the head full rights to EC2 and S3.
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # it drives the sweep, and trains nothing
    node_config:
      InstanceType: m6i.2xlarge
      ImageId: YOUR_IMAGE
      SecurityGroupIds: [YOUR_SECURITY_GROUP]
      IamInstanceProfile: {Name: alzray-head}
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 300, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
  # One 24 GB card. When spot machines run out, Ray asks for the same type again and tries no other, so a second
  # type would not help. Change InstanceType to g5.xlarge, or delete InstanceMarketOptions to pay the full price.
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 4, GPU: 1} # alzray plans by these before any worker is up
    node_config:
      InstanceType: g6.xlarge
      InstanceMarketOptions: {MarketType: spot}
      ImageId: YOUR_IMAGE
      SecurityGroupIds: [YOUR_SECURITY_GROUP]
      IamInstanceProfile: {Name: alzray-worker}
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}

# Every node gets what is mounted here, so never mount a folder that holds patient data.
file_mounts:
  ~/alzray-dist: dist

setup_commands: []
head_setup_commands:
  - pip install boto3 "xgboost-cpu<4" ~/alzray-dist/alzray-*.whl
  - pip install --force-reinstall --no-deps ~/alzray-dist/alzray-*.whl
  # A worker that starts next week must get the versions that the head has today.
  - pip list --format=freeze --exclude alzray > ~/alzray-dist/versions.txt
worker_setup_commands:
  - pip install --constraint ~/alzray-dist/versions.txt xgboost-cpu ~/alzray-dist/alzray-*.whl

head_start_ray_commands:
  - ray stop
  - >-
    RAY_GRAFANA_HOST=DISABLED RAY_JOB_STOP_WAIT_TIME_S=120
    ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
    --dashboard-host=127.0.0.1 --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
