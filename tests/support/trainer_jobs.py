"""One rank of a job that trains with Lightning or Hugging Face, and writes which samples it saw."""

import json
import os

import torch

import eventbatch as eb
from eventbatch.tools.demo.model import SmallTransformer
from tests.support.small_datasets import masked, prepare_lengths, varied_lengths

SAMPLES, EPOCHS = 101, 5
BATCHING = {"max_tokens": 200, "shuffle": True}


def prepare(target):
    return prepare_lengths(varied_lengths(SAMPLES) + 2, "cpu", targets={"mlm": {"input": "history", **target}})


def lightning(folder, record):
    import lightning

    data = prepare(masked())

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.validated = set()
            self.model = SmallTransformer(data.vocab_size("history"), 64, 32, 1)

        def training_step(self, batch):
            loss = self.model(batch)
            record(batch, loss)
            return loss

        def validation_step(self, batch):
            self.validated.add(self.current_epoch)

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters(), lr=1e-2)

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "num_sanity_val_steps": 0}
    trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=EPOCHS, **quiet)
    trainer.fit(module := Module(), data.loader(**BATCHING), data.loader(batch_size=32, epoch=0))
    assert module.validated == set(range(EPOCHS))


def hugging_face(folder, record):
    import transformers

    data = prepare({"kind": "next_token"})
    convert, batches = eb.to_hugging_face(data, "mlm"), []

    def loader():
        return data.loader(**BATCHING, finalizer=lambda batch: batches.append(batch) or convert(batch))

    class Trainer(eb.TrainerMixin, transformers.Trainer):
        def training_step(self, *arguments, **options):
            loss = super().training_step(*arguments, **options)
            record(batches.pop(0), loss)
            return loss

    class StopMidEpoch(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            control.should_save = control.should_training_stop = state.epoch > 1.2

    config = transformers.GPT2Config(vocab_size=data.vocab_size("mlm"), n_positions=64, n_embd=32, n_layer=1, n_head=2)
    arguments = transformers.TrainingArguments(
        folder, num_train_epochs=EPOCHS, learning_rate=1e-2, use_cpu=True, ddp_backend="gloo", save_strategy="no"
    )
    Trainer(transformers.GPT2LMHeadModel(config), arguments, train_dataset=loader(), callbacks=[StopMidEpoch()]).train()
    torch.distributed.barrier()
    Trainer(transformers.GPT2LMHeadModel(config), arguments, train_dataset=loader()).train(resume_from_checkpoint=True)


def train_with(trainer, folder):
    steps = []

    def record(batch, loss):
        rows = batch.metadata["sample_index"][~batch.metadata["is_filler"]].tolist()
        steps.append({"epoch": batch.metadata["epoch"], "rows": rows, "loss": loss.item()})

    torch.manual_seed(0)
    {"lightning": lightning, "hugging_face": hugging_face}[trainer](folder, record)
    (folder / f"rank{os.environ['RANK']}.json").write_text(json.dumps(steps))
