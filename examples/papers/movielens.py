"""Check the protocol against pandas on MovieLens 100k, and train both recommenders.

    python -m examples.papers.movielens PATH [--only sasrec]

PATH is a folder with `ml-100k.inter` and `ml-100k.item`, or RecBole's wheel, which has them. GroupLens's terms apply to
the data.
"""

import argparse
import shutil
import tempfile
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

import eventbatch as eb
from examples.papers import bert4rec, sasrec
from examples.papers.training import prepare

USER, FILM, TIME = "user_id:token", "item_id:token", "timestamp:float"
EPOCHS = {"sasrec": 60, "bert4rec": 300}


def copy_files(source: Path, folder: Path) -> None:
    root = source if source.is_dir() else zipfile.Path(source, "recbole/dataset_example/ml-100k/")
    for name in ("ml-100k.inter", "ml-100k.item"):
        (folder / name).write_bytes((root / name).read_bytes())


def films_by_pandas(ratings_file: Path) -> dict[int, list[int]]:
    """Return each user's films in the 5-core, by time and then by their order in the file."""
    ratings = pd.read_csv(ratings_file, sep="\t")
    while True:
        counts = pd.concat([ratings.groupby(column)[TIME].transform("size") for column in (USER, FILM)], axis=1)
        if (counts >= 5).all(axis=None):
            return ratings.sort_values(TIME, kind="stable").groupby(USER)[FILM].agg(list).to_dict()
        ratings = ratings[(counts >= 5).all(axis=1)]


def count_equal_users(write_data: Callable[[Path], object]) -> tuple[int, int]:
    """Count the users who have pandas's history, held-out film and seen films in every split, and all users."""
    with tempfile.TemporaryDirectory() as scratch:
        write_data(Path(scratch))
        expected = films_by_pandas(Path(scratch, "ml-100k.inter"))
        spec = eb.Spec.load(shutil.copy(Path(__file__).with_name("sasrec.yaml"), scratch)).to_dict()
        spec["inputs"]["history"] |= {"max_events": None, "keep": "last", "layout": "packed"}
        data = eb.prepare(spec)

    films, equal = data.catalogue("films")["ids"], set(expected)
    for split, held_out in {"train": 2, "valid": 2, "test": 1}.items():
        found = {}
        for batch in data.loader(split, batch_size=1, evaluate=True):
            history = [token.value for token in data.decode("history", batch.inputs["history"]["ids"])]
            seen = [films[row] for row in batch.inputs["films"]["seen"]["index"].tolist()]
            label = [films[row] for row in batch.targets["held_out"]["values"].tolist() if row >= 0]
            found[batch.metadata["entity_id"][0]] = history, seen, label
        for user, own in expected.items():
            history, label = own[:-held_out], [] if split == "train" else [own[-held_out]]
            if found.get(user) != (history, list(dict.fromkeys(history)), label) or len(found) != len(expected):
                equal.discard(user)
    return len(equal), len(expected)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("--only", choices=EPOCHS, help="train just this model")
    arguments = parser.parse_args()
    write_data = partial(copy_files, arguments.path)
    print("{} of {} users have the histories that pandas gives".format(*count_equal_users(write_data)), flush=True)
    for name, example in {"sasrec": sasrec, "bert4rec": bert4rec}.items():
        if arguments.only in (None, name):
            print(name, example.run(prepare(name, write_data), EPOCHS[name]), flush=True)


if __name__ == "__main__":
    main()
