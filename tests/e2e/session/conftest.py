import pytest

from support.session import BACKENDS, Session


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture
def session(box, backend):
    return Session(box, *backend)
