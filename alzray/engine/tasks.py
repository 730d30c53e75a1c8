"""A function over many items, one CPU each, on a private Ray that is started only for them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from alzray.cache import cache_folder
from alzray.engine.session import ray_session

T = TypeVar("T")
R = TypeVar("R")
TASK_BYTES = 3 * 2**30


def parallel_map(function: Callable[[T], R], items: Sequence[T]) -> Iterator[tuple[int, R | Exception]]:
    """Each item's index and result as it finishes, or the exception that ended it."""
    if not items:
        return
    with ray_session(cache_folder("logs") / "ray.log"):
        import ray

        memory = min(TASK_BYTES, ray.cluster_resources()["memory"])
        task: Any = ray.remote(num_cpus=1, memory=int(memory), max_retries=1)(_call)
        index_of = {task.remote(function, item): index for index, item in enumerate(items)}
        while index_of:
            (ready,), _ = ray.wait(list(index_of))
            try:
                result = ray.get(ready)
            except Exception as error:
                result = error
            yield index_of.pop(ready), result


def _call(function: Callable[[T], R], item: T) -> R:
    return function(item)
