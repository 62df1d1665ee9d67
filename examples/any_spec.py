"""Build a model from a description of the tensors, so that it embeds the fields of any spec.

Here it predicts churn in the demo bank. The model names no field, so it follows whatever `any_spec.yaml` is changed to.
"""

import torch
from torch import nn

import eventbatch as eb
from examples.training import WIDTH, Predictions, main

Axes = tuple[int | str, ...]


class FieldEmbeddings(nn.Module):
    """Gives a vector for each slot: the sum over all the inputs' fields that have the same axes."""

    def __init__(self, description: eb.Description) -> None:
        super().__init__()
        self.fields: list[tuple[eb.TensorInfo, Axes]] = []
        self.layers = nn.ModuleList()
        for path, info in description.items():
            if info.path[0] != "inputs":
                continue
            if info.vocab_size is not None:
                self.fields.append((info, info.axes))
                self.layers.append(nn.Embedding(info.vocab_size, WIDTH, padding_idx=0))
            elif info.path[-2] == "values":
                # A vector has one more axis than the flags that say where it is present.
                slots = description[path.replace(".values.", ".present.")].axes
                size = 1 if slots == info.axes else info.axes[-1]
                self.fields.append((info, slots))
                self.layers.append(nn.Linear(size, WIDTH, bias=False))

    def forward(self, batch: eb.Batch) -> dict[Axes, torch.Tensor]:
        """Return a tensor for each set of axes, with one more axis of size `WIDTH`. Padding is 0."""
        by_axes: dict[Axes, torch.Tensor] = {}
        for (info, slots), layer in zip(self.fields, self.layers, strict=True):
            values = info.of(batch)
            if isinstance(layer, nn.Linear):
                values = values.float() if slots != info.axes else values.float()[..., None]
            by_axes[slots] = by_axes.get(slots, 0) + layer(values)
        return by_axes


class Model(nn.Module):
    """Averages the slots of each padded input, and predicts each label of classes from their sum."""

    def __init__(self, data: eb.Dataset | eb.Fitted) -> None:
        super().__init__()
        description = eb.describe(data)
        self.embed = FieldEmbeddings(description)
        self.labels = [
            info
            for info in description.values()
            if info.path[0] == "targets" and info.vocab_size and info.axes == ("samples",)
        ]
        self.heads = nn.ModuleList(nn.Linear(WIDTH, info.vocab_size) for info in self.labels)

    def forward(self, batch: eb.Batch) -> Predictions:
        summary = 0
        for axes, vectors in self.embed(batch).items():
            if axes[0] == "samples":
                slots = vectors[:, None].flatten(1, -2)  # [samples, slots, WIDTH]
                summary = summary + slots.sum(1) / slots.any(2).sum(1, keepdim=True).clamp(min=1)
        return {
            ".".join(info.path[1:]): (head(summary), info.of(batch))
            for info, head in zip(self.labels, self.heads, strict=True)
        }


if __name__ == "__main__":
    main(__file__, Model)
