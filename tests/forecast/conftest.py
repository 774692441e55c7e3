import pytest

from tests.forecast.series import daily_wave, fit


@pytest.fixture(scope="session")
def trained():
    return fit([daily_wave(1500, seed=seed) for seed in range(4)])


@pytest.fixture(scope="session")
def model(trained):
    return trained.model
