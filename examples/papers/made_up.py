"""Made-up data with something to learn, in the files that the specs name."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

_LAB_RANGES = {"glucose": (100, 15), "sodium": (140, 3), "potassium": (4.2, 0.4)}
_RAISED_BY = {"diabetes": "glucose", "dehydration": "sodium", "kidney failure": "potassium"}


def write_ratings(folder: Path, users: int = 200, films: int = 100) -> None:
    """Write files like MovieLens 100k's. Users mostly watch the next film of a series, and rate several at a time."""
    rng = np.random.default_rng(0)
    lines = ["user_id:token\titem_id:token\trating:float\ttimestamp:float"]
    for user in range(users):
        count = rng.integers(4, 40)
        watched = np.cumsum(np.where(rng.random(count) < 0.85, 1, rng.integers(films, size=count)))
        seconds = 880_000_000 + np.cumsum(rng.choice([0, 60, 86_400], count))
        first = rng.integers(films)
        lines += [
            f"{user}\t{(first + film) % films}\t4\t{second}" for film, second in zip(watched, seconds, strict=True)
        ]
    (folder / "ml-100k.inter").write_text("\n".join(lines) + "\n")
    titles = [f"{film}\tFilm {film}" for film in range(films)]
    (folder / "ml-100k.item").write_text("\n".join(["item_id:token\tmovie_title:token_seq", *titles]) + "\n")


def write_hospital(folder: Path, patients: int = 400) -> None:
    """Write stays months apart. Each has two panels of labs, hours apart, and the diagnosis raises one of them."""
    rng = np.random.default_rng(0)
    admissions, labs = [], []
    for patient in range(patients):
        diagnosis, minute = rng.choice(list(_RAISED_BY)), 0
        for _ in range(rng.integers(1, 6)):
            minute += int(rng.integers(60, 300)) * 1440
            admissions.append({"patient": patient, "at": minute, "diagnosis": diagnosis})
            for hours in (0, int(rng.integers(4, 12))):
                for test, (mean, deviation) in _LAB_RANGES.items():
                    result = rng.normal(mean + 3 * deviation * (test == _RAISED_BY[diagnosis]), deviation)
                    drawn_at = minute + 60 * hours + int(rng.integers(3))
                    labs.append({"patient": patient, "at": drawn_at, "test": test, "result": round(result, 1)})
    for name, rows in {"admissions": admissions, "labs": labs}.items():
        dated = [row | {"at": (np.datetime64("2020-01-01T00:00") + row["at"]).item()} for row in rows]
        pyarrow.parquet.write_table(pa.Table.from_pylist(dated), folder / f"{name}.parquet")
