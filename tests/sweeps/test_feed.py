"""How fits are packed onto GPUs. The packing is the driver's, so it needs no GPU to test."""

from plans import fits_of, plan_of

from alzray.runs.folder import RunFolder
from alzray.steps.feed import Feeder
from alzray.steps.interrupts import Interrupts
from alzray.steps.queue import Queue
from alzray.steps.watch import Watch
from alzray.terminal import make_console
from alzray.training.supplies import Supplies


def feeder_for(folder, gpus):
    plan, run = plan_of(evaluation={"folds": 8}), RunFolder.at(folder)
    queue = Queue(run)
    queue.add(fits_of(plan))
    return Feeder(
        queue,
        Supplies(plan, run),
        gpus,
        Watch(queue, make_console(), folder, lambda recipe: 1),
        Interrupts(),
        lambda: None,
    )


def test_fits_share_a_gpu_only_while_the_others_have_work_too(tmp_path):
    for gpus, sizes in ((1, [6, 2]), (2, [4, 2, 1, 1]), (8, [1] * 8), (0, [1] * 8)):
        assert [len(job.works) for job in iter(feeder_for(tmp_path, gpus).next_job, None)] == sizes


def test_fits_whose_shared_worker_died_are_tried_alone_before_any_is_blamed(tmp_path):
    feeder = feeder_for(tmp_path, gpus=1)
    packed, _ = iter(feeder.next_job, None)
    feeder.ended(packed, "killed")
    singles = list(iter(feeder.next_job, None))
    assert [len(job.works) for job in singles] == [1] * 6 and not feeder.queue.failures
    feeder.ended(singles[0], "killed")
    assert list(feeder.queue.failures) == [singles[0].works[0].key]
