import pytest
from simulated_cuda import simulate_cuda


@pytest.fixture
def gpu(monkeypatch):
    return simulate_cuda(monkeypatch)
