import pytest

from safety.interposer import Interposer


@pytest.fixture
def interposer(tmp_path):
    return Interposer(tmp_path / "control")


@pytest.fixture
def is_long(request):
    return request.config.getoption("long")
