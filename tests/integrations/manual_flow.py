"""Run a page's model and its training code on other data than the page's own."""

import torch

from tests.support.manual import blocks
from tests.support.paths import ROOT

MOST_LINES = 15


def run_flow(page):
    """Return the names that the code defines."""
    _, model, flow = blocks(ROOT / "docs" / page, "python")
    assert len(flow.splitlines()) <= MOST_LINES
    names = {}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        exec(model + flow, names)
    return names
