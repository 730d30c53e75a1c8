"""What one checkpoint of a large model costs the fit: python benchmarks/checkpoints.py [BACKBONE]"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import psutil
import typer

from alzray.check.invented import invented_fit
from alzray.config.recipe import Model
from alzray.runs.records import Epoch
from alzray.training.checkpoint import Checkpoints
from alzray.training.device import DeviceStream, best_device
from alzray.training.loop import TrainingLoop
from alzray.training.ranks import Ranks


def main(backbone: Annotated[str, typer.Argument()] = "vgg16") -> None:
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        fit = invented_fit(Path(scratch), 224, 1)
        recipe = fit.recipe.model_copy(update={"model": Model(backbone=backbone, weights="random")})
        stream = DeviceStream(best_device(), mixed_precision=True)
        with stream.entered():
            loop = TrainingLoop(replace(fit, recipe=recipe, validation=fit.held_out), stream, Ranks())
            # The largest case, in which the best weights are not the present ones.
            loop.history = [Epoch(epoch=n, train_loss=1, train_accuracy=0, stop_loss=n) for n in (1, 2)]
            checkpoints = Checkpoints(loop)
            checkpoints.every_seconds = 120
            checkpoints.due = 0
            process = psutil.Process()
            before = process.memory_info().rss
            started = time.monotonic()
            list(checkpoints.save_if_due())
            waited = time.monotonic() - started
        peak = before
        while not checkpoints.writing.done():
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
        size = Path(fit.folder.checkpoint.root).stat().st_size
        print(f"{backbone} on {stream.description}: a checkpoint of {size / 2**30:.2f} GB")
        print(f"The fit waits {waited:.1f} s, and the file is written after {time.monotonic() - started:.1f} s.")
        print(f"That wait is {waited / (checkpoints.due - started):.1%} of the time until the next one.")
        print(f"It takes {(peak - before) / size:.2f} times its size in memory.")


if __name__ == "__main__":
    typer.run(main)
