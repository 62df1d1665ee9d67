"""Jobs for torchrun that train with Lightning or Hugging Face, and write which samples each rank saw.

torchrun ... -m tests.trainer_jobs lightning|hugging_face FOLDER
"""

import json
import os
import sys
from pathlib import Path

import torch

import eventbatch as eb
from eventbatch.demo.model import SmallTransformer
from tests.helpers import masked, prepare_lengths, varied_lengths

SAMPLES, EPOCHS = 101, 3


def prepare(target):
    return prepare_lengths(varied_lengths(SAMPLES) + 2, "cpu", targets={"mlm": {"input": "history", **target}})


def lightning(folder, record):
    import lightning

    data = prepare(masked())

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = SmallTransformer(data.vocab_size("history"), 64, 32, 1)

        def training_step(self, batch):
            loss = self.model(batch)
            record(batch, loss)
            return loss

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters(), lr=1e-2)

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=EPOCHS, **quiet)
    trainer.fit(Module(), data.loader(batch_size=8, shuffle=True, bucket=True))


def hugging_face(folder, record):
    import transformers

    data = prepare({"kind": "next_token"})
    convert, batches = eb.to_hugging_face(data, "mlm"), []

    class Trainer(transformers.Trainer):
        def get_train_dataloader(self):
            return data.loader(
                batch_size=8, shuffle=True, finalizer=lambda batch: batches.append(batch) or convert(batch)
            )

        def training_step(self, *arguments, **options):
            loss = super().training_step(*arguments, **options)
            record(batches.pop(0), loss)
            return loss

    config = transformers.GPT2Config(vocab_size=data.vocab_size("mlm"), n_positions=64, n_embd=32, n_layer=1, n_head=2)
    arguments = transformers.TrainingArguments(
        folder, num_train_epochs=EPOCHS, learning_rate=1e-2, use_cpu=True, ddp_backend="gloo", save_strategy="no"
    )
    Trainer(transformers.GPT2LMHeadModel(config), arguments).train()


if __name__ == "__main__":
    steps, folder = [], Path(sys.argv[2])

    def record(batch, loss):
        rows = batch.metadata["sample_index"][~batch.metadata["is_filler"]].tolist()
        steps.append({"epoch": batch.metadata["epoch"], "rows": rows, "loss": loss.item()})

    torch.manual_seed(0)
    {"lightning": lightning, "hugging_face": hugging_face}[sys.argv[1]](folder, record)
    (folder / f"rank{os.environ['RANK']}.json").write_text(json.dumps(steps))
