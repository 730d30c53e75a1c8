"""Where a fit runs, and the streams and random state that keep it apart from its neighbours."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch


def best_device() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Where it is emulated it is many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def describe(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"


class Lane:
    """A fit's own stream and random generator on a device that it may share."""

    def __init__(self, device: torch.device, mixed_precision: bool) -> None:
        self.device = device
        self.bfloat16 = mixed_precision and has_bfloat16(device)
        self.stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self.generator = torch.Generator(device)
        if self.stream:
            # Kernels chosen by timing them would depend on what else the card is doing.
            torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic = False, True

    def autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16, cache_enabled=False)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Dropout takes no generator, so this fit's stands in for the default one."""
        if self.stream is None:
            outer_state = torch.get_rng_state()
            torch.set_rng_state(self.generator.get_state())
            try:
                yield
            finally:
                self.generator.set_state(torch.get_rng_state())
                torch.set_rng_state(outer_state)
            return
        default = torch.cuda.default_generators[self.device.index]
        outer = default.graphsafe_get_state()
        default.graphsafe_set_state(self.generator)
        try:
            with torch.cuda.stream(self.stream):
                yield
        finally:
            default.graphsafe_set_state(outer)

    def reseed(self, seed: int) -> None:
        """Only while entered."""
        (self.generator if self.stream else torch.default_generator).manual_seed(seed)

    def caught_up(self) -> Iterator[None]:
        """Give way to the other fits until the device has done this one's work."""
        while self.stream and not self.stream.query():
            yield
