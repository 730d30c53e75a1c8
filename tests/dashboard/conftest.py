import threading

import pytest

from alzray.dashboard.server import Dashboard


@pytest.fixture
def served():
    servers = []

    def serve(run):
        servers.append(Dashboard(run))
        threading.Thread(target=servers[-1].serve_forever, args=(0.01,), daemon=True).start()
        return servers[-1]

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()
