"""The cluster files, as Ray fills them in."""

import shlex

import pytest
import yaml
from sweep_fixtures import ROOT


def prepared(name):
    from ray.autoscaler._private.util import prepare_config, validate_config

    cluster = prepare_config(yaml.safe_load((ROOT / name).read_text()))
    validate_config(cluster)
    return cluster


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster-lab.yaml"])
def test_a_cluster_asks_for_a_token_and_keeps_its_dashboard_on_loopback(name):
    cluster = prepared(name)
    assert cluster["auth_mode"] == "token"
    options = shlex.split(cluster["head_start_ray_commands"][-1])
    assert {"--dashboard-host=127.0.0.1", "--disable-usage-stats"} <= set(options)
    assert "0.0.0.0" not in str(cluster)


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster-lab.yaml"])
def test_every_node_installs_the_wheel_and_gets_nothing_else(name):
    cluster = prepared(name)
    assert cluster["file_mounts"] == {"~/alzray-dist": "dist"}
    assert not cluster["cluster_synced_files"]
    for commands in (cluster["head_setup_commands"], cluster["worker_setup_commands"]):
        assert "~/alzray-dist/alzray-*.whl" in commands[0]
        assert "xgboost-cpu" in str(commands), "the wheel alone lacks it, and the paper's sweeps need it"
        assert "https:" not in str(commands), "Ray's default installs its nightly build"


def test_aws_nodes_leave_ray_no_right_or_port_to_choose():
    cluster = prepared("cluster.yaml")
    machines = [kind["node_config"] for kind in cluster["available_node_types"].values()]
    roles = [machine["IamInstanceProfile"]["Name"] for machine in machines]
    assert roles == ["alzray-head", "alzray-worker"]
    for machine in machines:
        assert machine["SecurityGroupIds"]
        assert machine["ImageId"]
        assert machine["MetadataOptions"]["HttpTokens"] == "required"
        (disk,) = machine["BlockDeviceMappings"]
        assert disk["DeviceName"] == "/dev/sda1"
        assert disk["Ebs"]["Encrypted"] is disk["Ebs"]["DeleteOnTermination"] is True
    assert cluster["provider"]["cache_stopped_nodes"] is False


def test_aws_has_a_head_that_trains_nothing_and_spot_workers_from_zero():
    import ray

    from alzray.engine.capacity import HEAD, foresee, share_out

    cluster = prepared("cluster.yaml")
    head, worker = cluster["available_node_types"].values()
    assert (head["resources"], head["max_workers"]) == ({"CPU": 0}, 0)
    assert "InstanceMarketOptions" not in head["node_config"]
    assert (worker["min_workers"], worker["node_config"]["InstanceMarketOptions"]) == (0, {"MarketType": "spot"})
    assert cluster["idle_timeout_minutes"] >= 20, "a worker is to be kept for longer than it takes to start"
    assert str(share_out(foresee([{HEAD: 1}], cluster), planned_workers=100, widest=1)) == "8 GPUs"
    release = ".".join(ray.__version__.split(".")[:2])
    assert cluster["docker"]["image"].startswith(f"rayproject/ray:{release}.")
