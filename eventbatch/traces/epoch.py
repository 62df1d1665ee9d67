"""An epoch number that reaches a DataLoader's persistent workers."""

from typing import Any

import torch


class SharedEpoch:
    """Lives in shared memory where prompts depend on it. Otherwise a worker would repeat its first epoch's."""

    def __init__(self, value: int, *, is_shared: bool) -> None:
        self._cell = torch.tensor(value, dtype=torch.int64)
        self.__setstate__((self._cell, is_shared))

    def get(self) -> int:
        return int(self._cell)

    def set(self, value: int) -> None:
        self._cell.fill_(value)

    def __getstate__(self) -> tuple[torch.Tensor, bool]:
        return self._cell, self._is_shared

    def __setstate__(self, state: Any) -> None:
        self._cell, self._is_shared = state
        if self._is_shared:
            self._cell.share_memory_()
