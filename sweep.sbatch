#!/usr/bin/env bash
# A sweep under Slurm. Activate an environment that has alzray and that every node mounts
# (pip install "PATH/TO/THE/CHECKOUT[xgboost]"), then give this script the arguments of `alzray sweep`:
#
#   sbatch --nodes=2 --gres=gpu:4 sweep.sbatch sweeps/ablation.yaml --cohort COHORT --out SHARED/FOLDER
#
#SBATCH --job-name=alzray
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --gres=gpu:1
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --signal=B:TERM@180
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

MOST_REQUEUES=50
START_SECONDS=600

export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled: RAY_GRAFANA_HOST=DISABLED
export RAY_memory_monitor_refresh_ms=0 # Ray would judge by the whole node, other subjects' jobs included
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
# On each node's own disk, and short, since Ray's sockets go here.
ALZRAY_SCRATCH=${RAY_TMPDIR:-/tmp}/alzray-$SLURM_JOB_ID-$RANDOM
export RAY_AUTH_TOKEN ALZRAY_SCRATCH

# Runs Ray on this node until SIGUSR1, and prints the cluster's address once the node is part of it.
ray_node() {
  mkdir -m 700 "$ALZRAY_SCRATCH" || exit
  trap 'trap "" USR1; python -m alzray.engine.cleanup "$ALZRAY_SCRATCH" </dev/null' EXIT
  trap exit USR1
  # Slurm sends SIGTERM to every process, but Ray has to stay up while the fits save themselves.
  trap '' TERM
  local without_sigterm='import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
os.execvp(sys.argv[1], sys.argv[1:])'
  # Without this file in HOME, a head asks the cloud metadata addresses where it is.
  echo 'provider: {type: local}' >"$ALZRAY_SCRATCH/ray_bootstrap_config.yaml"
  ln -s "$HOME/.aws" "$ALZRAY_SCRATCH/.aws"
  local megabytes=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * SLURM_CPUS_PER_TASK))}
  ((megabytes == 0)) || set -- "$@" --memory=$((megabytes * 700000)) --object-store-memory=$((megabytes * 300000))
  local address_file=$ALZRAY_SCRATCH/ray/ray_current_cluster
  # Ray gives its agents a fixed 15 s to come up, which a busy node or a cold file system can exceed.
  for _ in 1 2 3; do
    # Port 0 is any free port, so that jobs can share a node. Ray opens its folder to all, so that lies in ours.
    HOME=$ALZRAY_SCRATCH TMPDIR=$ALZRAY_SCRATCH ALZRAY_RAY_FOLDER=$ALZRAY_SCRATCH SPT_NOENV=1 DASHBOARD_METRIC_PORT=0 \
      python -c "$without_sigterm" ray start --block "$@" --temp-dir="$ALZRAY_SCRATCH/ray" \
      --num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="${SLURM_GPUS_ON_NODE:-0}" \
      --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0 >"$ALZRAY_SCRATCH/start.log" 2>&1 &
    while [[ ! -s $address_file ]] && kill -0 $! 2>/dev/null; do sleep 0.5; done
    if [[ -s $address_file ]]; then
      printf '%s\n' "$(<"$address_file")"
      wait
      exit
    fi
    { tail -n 5 "$ALZRAY_SCRATCH/start.log"; head -n 3 "$ALZRAY_SCRATCH/ray/session_latest/logs/raylet.err"; } >&2 || true
  done
  exit 1
}
export -f ray_node

await_node() {
  read -r -t "$START_SECONDS" address || { echo "Ray did not start on every node." >&2; exit 1; }
}

finish() {
  local status=$?
  set +e
  # The head first: in a cancelled job, the wait for the other nodes can last until Slurm kills this script.
  kill -USR1 "$head" 2>/dev/null
  if [[ $workers ]]; then
    scancel --signal=USR1 "$SLURM_JOB_ID" # the job's steps, and not this script
    wait "$workers"
  fi
  wait "$head"
  # A job that was cancelled gets SIGTERM too, but is no longer RUNNING.
  if [[ $stopping && $status != 0 && $(squeue --noheader --format=%T --jobs="$SLURM_JOB_ID") == RUNNING ]] &&
    ((${SLURM_RESTART_COUNT:-0} < MOST_REQUEUES)); then
    echo "Requeueing job $SLURM_JOB_ID."
    scontrol requeue "$SLURM_JOB_ID"
  fi
  exit "$status"
}

stopping='' driver='' head='' workers=''
trap 'stopping=1; [[ $driver ]] || exit 130; kill "$driver" 2>/dev/null || true' TERM
trap finish EXIT

free_port=$(python -c 'import socket; print(socket.create_server(("", 0)).getsockname()[1])') # this one refuses 0
exec 3< <(ray_node --head --port=0 --ray-client-server-port="$free_port" --include-dashboard=false --no-monitor)
head=$!
await_node <&3

others=$((SLURM_JOB_NUM_NODES - 1))
if ((others)); then
  exec 4< <(exec srun --nodes="$others" --ntasks="$others" --exclude="$SLURMD_NODENAME" --export=ALL \
    --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit bash -c 'ray_node "$@"' - --address="$address")
  workers=$!
  for _ in $(seq "$others"); do await_node <&4; done
fi

OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK alzray sweep "$@" --address "$address" &
driver=$!
# A signal ends `wait` early.
while kill -0 "$driver" 2>/dev/null; do wait "$driver" || true; done
wait "$driver"
