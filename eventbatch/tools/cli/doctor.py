"""`eventbatch doctor`."""

import importlib.metadata
import shutil

from rich.table import Table

from eventbatch.tools.cli.output import SafeConsole

_LIBRARIES = {"eventbatch": "eventbatch", "torch": "torch", "NumPy": "numpy", "Arrow": "pyarrow"}
_LIBRARIES |= {"CuPy": "cupy", "cuDF": "cudf"}


def doctor() -> None:
    """Say which backend device="auto" would use, and why."""
    from eventbatch.devices import choose_backend

    backend, reason = choose_backend()
    table = Table(box=None, show_header=False)
    table.add_row("Backend", backend.name, style="bold")
    table.add_row("Why", reason)
    installed = importlib.metadata.packages_distributions()
    for label, module in _LIBRARIES.items():
        versions = [importlib.metadata.version(name) for name in dict.fromkeys(installed.get(module, []))]
        table.add_row(label, ", ".join(versions) or "not installed")
    table.add_row("Emulator", "ready" if shutil.which("g++") else "needs g++")
    SafeConsole().print(table)
