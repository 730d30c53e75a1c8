# alzray on a lab's own machines. Fill in each YOUR_... below; docs/clusters.md has the steps.
# Each machine needs SSH, rsync, and an environment of the same Python version that ~/.bashrc activates.
#
#   pip wheel --no-deps --wheel-dir dist PATH/TO/THE/CHECKOUT     # in the checkout itself, the path is .
#   ray up cluster-lab.yaml
cluster_name: alzray-lab
auth_mode: token

provider:
  type: local
  head_ip: YOUR_HEAD
  worker_ips: [YOUR_WORKERS] # separated by commas

auth:
  ssh_user: YOUR_USER
  ssh_private_key: ~/.ssh/alzray # the head gets a copy, to reach the workers: use this key for nothing else

# Every machine gets what is mounted here, so never mount a folder that holds patient data.
file_mounts:
  ~/alzray-dist: dist

setup_commands:
  - pip install --quiet ~/alzray-dist/alzray-*.whl
  - pip show --quiet xgboost || pip install --quiet "xgboost-cpu<4" # the two would overwrite each other
# Only the head needs the newest source: each sweep sends it to the workers.
head_setup_commands:
  - pip install --quiet --force-reinstall --no-deps ~/alzray-dist/alzray-*.whl

# `ray stop` ends every Ray that this user runs on the machine.
# Ray's newer autoscaler does not start a local provider's workers.
# Ray opens its temporary folder, which can hold slices, to all users. So it lies inside a private one.
head_start_ray_commands:
  - ray stop
  - mkdir -p -m 700 /tmp/alzray-$USER && test -O /tmp/alzray-$USER
  - >-
    RAY_enable_autoscaler_v2=0 RAY_GRAFANA_HOST=DISABLED RAY_JOB_STOP_WAIT_TIME_S=120
    ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
    --dashboard-host=127.0.0.1 --disable-usage-stats --temp-dir=/tmp/alzray-$USER/ray
worker_start_ray_commands:
  - ray stop
  - mkdir -p -m 700 /tmp/alzray-$USER && test -O /tmp/alzray-$USER
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats --temp-dir=/tmp/alzray-$USER/ray
