from pathlib import Path

from tests.public_api import listing


def test_the_public_api_is_what_the_snapshot_says():
    """`tests/public_api.py` says how to write the snapshot again, and what may change."""
    assert listing() == Path(__file__).with_name("public_api.txt").read_text(encoding="utf-8").splitlines()
