"""Tests of the Node and Python packages, against the binary that PINFOLD_BIN names."""

import asyncio
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).resolve().parents[2]

os.environ["PINFOLD_BIN"] = os.path.abspath(os.environ.get("PINFOLD_BIN", ROOT / "build/pinfold"))
os.environ["PYTHONPATH"] = str(ROOT / "bindings/python")
sys.path.insert(0, os.environ["PYTHONPATH"])


@pytest.fixture(params=["sync", "aio"])
def api(request):
    """The calls that run to their end, from each API in turn."""
    import pinfold.aio

    def blocking(function):
        return lambda *arguments, **options: asyncio.run(function(*arguments, **options))

    if request.param == "sync":
        return pinfold
    names = ("run", "run_tool", "plan", "probe", "diff", "apply", "discard")
    return SimpleNamespace(**{name: blocking(getattr(pinfold.aio, name)) for name in names})


@pytest.fixture
def root():
    return ROOT


@pytest.fixture(params=["sync", "aio"])
def Session(request):
    """The class of each API in turn, with blocking methods."""
    from sessions import session_class

    with session_class(request.param) as kind:
        yield kind


@pytest.fixture
def session(Session):
    with Session() as session:
        assert session.error is None
        yield session
