"""What runs on a worker: a Tune trial that steps its fits, itself or through Ray Train."""

import gc
import os
from typing import Any

import ray
from ray import tune

from alzray.engine.depot import Receiver


def trial(config: dict[str, Any]) -> None:
    if config["workers"] == 1:
        _train(config)
    else:
        _launch_trainer(config)
    tune.report({"fits": config["fits"]})


def _train(config: dict[str, Any], rank: int = 0) -> None:
    import torch

    from alzray.training.ranks import Ranks
    from alzray.training.together import train_together

    torch.set_num_threads(config["cpus"])
    receiver = Receiver()
    try:
        train_together(
            receiver.fetch(config["job"]),
            lambda news: receiver.post(news) if rank == 0 or news.failure else None,
            Ranks(rank, config["workers"]),
        )
    except torch.AcceleratorError:
        receiver.flush()
        os._exit(1)  # so that Tune does not reuse a process whose CUDA context is spoilt
    finally:
        receiver.flush()
        # Now, not in mid-trial: a CUDA graph that goes frees a workspace, which its stream's next fit may be using.
        gc.collect()
        gc.freeze()  # what is left is the libraries, which later collections need not walk again


def _train_rank(config: dict[str, Any]) -> None:
    _train(config, ray.train.get_context().get_world_rank())


def _launch_trainer(config: dict[str, Any]) -> None:
    from ray.train import RunConfig, ScalingConfig
    from ray.train.torch import TorchTrainer

    storage = Receiver().fetch(config["job"])[0].run.tune_storage
    TorchTrainer(
        _train_rank,
        train_loop_config=config,
        scaling_config=ScalingConfig(
            num_workers=config["workers"],
            use_gpu=bool(config["gpus"]),
            resources_per_worker={"CPU": config["cpus"]} | ({"GPU": 1} if config["gpus"] else {}),
        ),
        run_config=RunConfig(
            name=f"train-{os.urandom(4).hex()}", storage_path=storage.root, storage_filesystem=storage.filesystem
        ),
    ).fit()
