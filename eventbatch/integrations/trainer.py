"""Let Hugging Face's `Trainer` take loaders where it takes datasets.

Its evaluation expects batches of one size on all ranks, and knows nothing of fillers. The loop itself is kept, with
its options. Only how it gathers tensors and how it averages the loss are replaced.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch.utils import _pytree as pytree

from eventbatch.backend.special_ids import IGNORE
from eventbatch.errors import EventbatchError
from eventbatch.load.loader import Loader
from eventbatch.load.whole_pass import whole_pass_of

if TYPE_CHECKING:
    from transformers import Trainer
else:
    # Importing transformers takes seconds, and a program that has a `Trainer` has done so itself.
    Trainer = object


class TrainerMixin(Trainer):  # type: ignore[misc]
    """Put it first, as in `class Trainer(eb.TrainerMixin, transformers.Trainer)`.

    `train_dataset`, `eval_dataset`, `evaluate` and `predict` then take loaders whose finalizers give the model's
    arguments. Anything else goes to the `Trainer` as ever.
    """

    _evaluation: "_Evaluation | None" = None

    def get_train_dataloader(self) -> Any:
        """Return `train_dataset` as it is, if it is a `Loader`."""
        if isinstance(self.train_dataset, Loader):
            return self.train_dataset
        return super().get_train_dataloader()

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        """Have a `Loader` skip the batches that were trained on, without making them."""
        if isinstance(dataloader, Loader):
            return dataloader.skip(num_batches)
        return super().get_resumed_dataloader(dataloader, num_batches)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        """Return the chosen evaluation dataset as it is, if it is a `Loader`."""
        chosen = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(chosen, str):
            chosen = self.eval_dataset[chosen]
        return chosen if isinstance(chosen, Loader) else super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        """Return `test_dataset` as it is, if it is a `Loader`."""
        return test_dataset if isinstance(test_dataset, Loader) else super().get_test_dataloader(test_dataset)

    def evaluation_loop(
        self,
        dataloader: Any,
        description: str,
        prediction_loss_only: bool | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> Any:
        """Count each sample once, and give the loss as the mean over all labels of all ranks."""
        arguments = (description, prediction_loss_only, ignore_keys, metric_key_prefix)
        if not isinstance(dataloader, Loader):
            return super().evaluation_loop(dataloader, *arguments)
        if self.args.batch_eval_metrics:
            raise EventbatchError("`batch_eval_metrics` needs one of Accelerate's own loaders. Turn it off.")

        evaluation = _Evaluation(dataloader, self.accelerator)
        gather, averages = self.gather_function, self.args.average_tokens_across_devices
        # That average would count the labels of fillers.
        self._evaluation, self.args.average_tokens_across_devices = evaluation, False
        self.gather_function: Any = evaluation.gather
        try:
            output = super().evaluation_loop(evaluation, *arguments)
        finally:
            self._evaluation, self.args.average_tokens_across_devices = None, averages
            self.gather_function = gather

        loss_sum, label_count, sample_count = evaluation.totals_of_all_ranks()
        loss_name = f"{metric_key_prefix}_loss"
        if loss_name in output.metrics and label_count:
            output.metrics[loss_name] = loss_sum / label_count
        return output._replace(num_samples=int(sample_count))

    def prediction_step(self, model: torch.nn.Module, inputs: Any, *arguments: Any, **options: Any) -> Any:
        """Run the `Trainer`'s own step, and note its loss and labels for `evaluation_loop`."""
        loss, logits, labels = super().prediction_step(model, inputs, *arguments, **options)
        if self._evaluation is not None and loss is not None:
            self._evaluation.add_loss(loss, [inputs[name] for name in self.label_names if name in inputs])
        return loss, logits, labels


class _Evaluation:
    """One rank's whole pass over a loader's current epoch. It leaves the loader where it was."""

    def __init__(self, loader: Loader, accelerator: Any) -> None:
        _, self._world_size = loader._rank_options.rank_and_world_size()  # noqa: SLF001
        if self._world_size not in (1, accelerator.num_processes):
            raise EventbatchError(
                f"the loader is for {self._world_size} ranks, and the Trainer has {accelerator.num_processes}. "
                "Leave `rank` and `world_size` out."
            )
        self._loader = whole_pass_of(loader)
        self._accelerator = accelerator
        self._real_samples = 0
        """The number of samples in the current batch, or 0 in a filler."""
        # Apple's GPUs have no float64.
        dtype = torch.float32 if accelerator.device.type == "mps" else torch.float64
        self._totals = torch.zeros(3, dtype=dtype, device=accelerator.device)
        """The sum of the losses of all labels, the number of labels, and the number of samples."""

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Mapping[str, Any]]:
        for batch, inputs in self._loader:
            if not isinstance(inputs, Mapping):
                raise EventbatchError(
                    "the Trainer needs a dict of the model's arguments. Give the loader a `finalizer`, "
                    "such as eb.to_hugging_face(data, target)."
                )
            is_filler = batch.metadata["is_filler"]  # [samples]
            self._real_samples = 0 if is_filler.any() else len(is_filler)
            self._totals[2] += self._real_samples
            yield inputs

    def add_loss(self, mean_loss: torch.Tensor, labels: Sequence[Any]) -> None:
        """Weigh the current batch's loss by its number of labels, or else of samples."""
        if not self._real_samples:
            return
        weight = self._real_samples
        if labels and isinstance(labels[0], torch.Tensor):
            weight = int((labels[0] != IGNORE).sum())
        # The mean over no labels is NaN.
        if weight:
            self._totals[0] += mean_loss.to(self._totals) * weight
            self._totals[1] += weight

    def totals_of_all_ranks(self) -> list[float]:
        totals = self._totals if self._world_size == 1 else self._accelerator.reduce(self._totals, "sum")
        return list(totals.tolist())

    def gather(self, tensors: Any) -> Any:
        """Join all ranks' tensors of the current step along their first axis, and leave out those of fillers."""
        if self._world_size == 1:
            return tensors
        return pytree.tree_map_only(torch.Tensor, self._gather_one, tensors)

    def _gather_one(self, tensor: torch.Tensor) -> torch.Tensor:
        accelerator = self._accelerator
        if tensor.ndim == 0:
            tensor = tensor[None]
        own_count = torch.tensor([len(tensor) if self._real_samples else 0], device=tensor.device)
        counts = accelerator.gather(own_count).tolist()  # [ranks]
        by_rank = accelerator.gather(accelerator.pad_across_processes(tensor, dim=0)).chunk(len(counts))
        return torch.cat([part[:count] for part, count in zip(by_rank, counts, strict=True)])
