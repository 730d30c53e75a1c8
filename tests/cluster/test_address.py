import socket

import pytest

from alzray.engine.start import Engine
from alzray.errors import InputError


@pytest.mark.parametrize("address", ["local", "head", "ray://127.0.0.1:10001", ":6379", "127.0.0.1:99999"])
def test_an_address_of_another_form_is_refused(address, tmp_path):
    with pytest.raises(InputError, match="give HOST:PORT or auto"), Engine(address).session(tmp_path / "log"):
        pass


def test_an_address_where_nothing_listens_is_refused(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(InputError, match="nothing answers"), Engine(address).session(tmp_path / "log"):
            pass
