from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """Real data beside the checkout. Tests that use it skip where it is absent."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("no shared data")
    return folder
