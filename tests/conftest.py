import os
from pathlib import Path

import pytest
from hypothesis import Phase, settings

os.environ |= {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}
# Shrinking a failure can take minutes.
settings.register_profile(
    "quick",
    max_examples=50,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def public_data():
    """Public measurements that are not kept in the checkout."""
    if not (folder := os.environ.get("VANIR_PUBLIC_DATA")):
        pytest.skip("the public measurements are absent; set VANIR_PUBLIC_DATA")
    return Path(folder)
