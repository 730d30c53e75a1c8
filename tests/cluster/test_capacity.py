import pytest

from alzray.errors import InputError

GPU, CPU = {"CPU": 4, "GPU": 1}, {"CPU": 4}


def cluster_file(most, *kinds):
    described = [{"min_workers": low, "max_workers": high, "resources": offer} for low, high, offer in kinds]
    return {"max_workers": most, "available_node_types": dict(enumerate(described))}


def capacity(head, workers, file, widest=1):
    from alzray.engine.capacity import HEAD, foresee, share_out

    return str(share_out(foresee([head | {HEAD: 1}, *workers], file), planned_workers=100, widest=widest))


@pytest.mark.parametrize(
    ("head", "workers", "file", "expected"),
    [
        pytest.param(CPU, [], cluster_file(8, (0, 0, CPU), (0, 8, GPU)), "8 GPUs", id="from zero"),
        pytest.param({}, [GPU] * 3, cluster_file(8, (0, 8, GPU)), "8 GPUs", id="live workers count once"),
        pytest.param({}, [], cluster_file(3, (0, 8, CPU), (0, 8, GPU)), "3 GPUs", id="the limit on all kinds"),
        pytest.param({}, [GPU] * 3, cluster_file(1, (0, 1, GPU)), "3 GPUs", id="added by hand"),
        pytest.param(CPU, [], cluster_file(2, (0, 2, CPU), (0, 0, GPU)), "12 CPU cores", id="no GPU allowed"),
        pytest.param(CPU, [GPU], cluster_file(3, (3, 3, {})), "3 GPUs", id="a lab still joining"),
        pytest.param(CPU, [GPU], None, "1 GPU", id="no autoscaler"),
    ],
)
def test_capacity_counts_what_the_autoscaler_can_supply(head, workers, file, expected):
    assert capacity(head, workers, file) == expected


@pytest.mark.parametrize(("kind", "expected"), [("M3-Pro", "12 CPU cores"), ("M1", "12 CPU cores"), ("M60", "1 GPU")])
def test_apple_silicon_in_a_cluster_trains_on_its_cores(kind, expected):
    from alzray.engine.capacity import usable

    assert capacity(usable({"CPU": 12, "GPU": 1, f"accelerator_type:{kind}": 1}), [], None) == expected


def test_a_cluster_that_can_never_supply_a_cpu_is_refused():
    with pytest.raises(InputError, match="can launch none"):
        capacity({}, [], cluster_file(0, (0, 8, GPU)))


def test_a_fit_wider_than_the_cluster_can_become_is_refused():
    assert capacity({}, [], cluster_file(8, (0, 8, GPU)), widest=8) == "8 GPUs"
    with pytest.raises(InputError, match="never run more than 8"):
        capacity({}, [], cluster_file(8, (0, 8, GPU)), widest=9)


def test_a_wide_fit_does_not_wait_for_a_machine_that_may_be_off():
    with pytest.raises(InputError, match="never run more than 1"):
        capacity(CPU, [GPU], cluster_file(2, (2, 2, {})), widest=2)


def test_a_run_folder_that_ray_would_delete_is_refused(tmp_path):
    from alzray.engine.node_check import NodeCheck
    from alzray.runs.folder import RunFolder

    with pytest.raises(InputError, match="which Ray deletes"):
        NodeCheck(RunFolder.at(tmp_path / "runtime_resources/working_dir_files/_ray_pkg_1/runs/a"))
