"""Jobs that evaluate with Hugging Face, or that save and load a distributed checkpoint, on one rank or several."""

import json
import os

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp

import eventbatch as eb
from tests.support.small_datasets import IGNORE, masked, plain, prepare_lengths, varied_lengths

LENGTHS = [0, 1, 0, *(varied_lengths(18, longest=12) + 2)]
"""In batches of three, the first has no label, and two ranks need a filler."""


def llama():
    import transformers

    torch.manual_seed(0)
    small = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=60, initializer_range=0.5, **small))


def next_token_data():
    return prepare_lengths(LENGTHS, "cpu", target={"kind": "next_token"})


def trainer_of(folder, eval_dataset=None, **options):
    import transformers

    class Trainer(eb.TrainerMixin, transformers.Trainer):
        pass

    def count_labels(results):
        return {"labels": int((results.label_ids != IGNORE).sum())}

    backend = "gloo" if "RANK" in os.environ else None
    arguments = transformers.TrainingArguments(folder, use_cpu=True, ddp_backend=backend, **options)
    return Trainer(llama(), arguments, eval_dataset=eval_dataset, compute_metrics=count_labels)


def evaluate(folder):
    data = next_token_data()
    convert = eb.to_hugging_face(data, "loss")
    loaders = {
        "padded": data.loader(batch_size=3, finalizer=convert),
        "packed": data.loader(batch_size=3, finalizer=convert, layouts={"history": "packed"}),
        "unshared": data.loader(batch_size=3, finalizer=convert, world_size=1),
        "uneven": data.loader(max_tokens=30, finalizer=convert),
    }
    trainer = trainer_of(folder, loaders)
    results = trainer.evaluate()
    predicted = trainer.predict(loaders["uneven"])
    results["labels"] = [row[row != IGNORE].tolist() for row in predicted.label_ids]
    results["rows_of_logits"] = len(predicted.predictions)
    (folder / f"rank{os.environ.get('RANK', 0)}.json").write_text(json.dumps(results))


def checkpointed_loader(**options):
    data = prepare_lengths(varied_lengths(60) + 1, "cpu", target=masked())
    return data.loader(max_tokens=64, shuffle=True, **options)


def go_on_from_checkpoint(folder):
    """Load the checkpoint `first`, make two steps, and save the checkpoint `second`."""
    dist.init_process_group("gloo")
    loader = checkpointed_loader()
    dcp.load({"loader": loader}, checkpoint_id=folder / "first")
    steps = iter(loader)
    batches = [plain(next(steps)), plain(next(steps))]
    dcp.save({"loader": loader}, checkpoint_id=folder / "second")
    (folder / f"rank{dist.get_rank()}.json").write_text(json.dumps(batches))
    dist.destroy_process_group()


def share_rows(folder):
    """The loader is made before the process group, as trainers make it."""
    loaders = {
        shared: eb.loaders.create({"kind": "pytorch", "distributed": shared}, [range(4)]) for shared in (True, False)
    }
    dist.init_process_group("gloo")
    (folder / f"rank{dist.get_rank()}.json").write_text(json.dumps([list(loader) for loader in loaders.values()]))
    dist.destroy_process_group()
