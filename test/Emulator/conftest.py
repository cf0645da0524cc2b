import pytest
from driver import Driver


@pytest.fixture
def gpu():
    driver = Driver()
    yield driver
    driver.close()
