import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from halpnorm.cli.app import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def _real_log(name):
    if not (DATA / name).exists():
        pytest.skip(f"{name} is not beside the checkout")
    return DATA / name


@pytest.fixture
def bus_csv():
    return _real_log("bus_group4.csv")


@pytest.fixture
def rain_csv():
    return _real_log("alofi_rain.csv")


@pytest.fixture
def cli(capsys):
    """Run the command in this process. The reply has `code`, `out`, `err` and `json()`."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(
            code=stop.value.code or 0,
            out=out,
            err=err,
            json=lambda: json.loads(out, parse_constant=pytest.fail),
        )

    return run
