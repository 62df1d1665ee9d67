"""Leave-last-out: `earlier_ties`, `one_sequence`, seen items, and vocabularies that cover labels."""

import random
from collections import Counter

import pytest

import eventbatch as eb
from tests.support.sharding import compared
from tests.support.small_datasets import FIRST, IGNORE, TICKS, by_sample, refused, whole

LAST = {"kind": "last", "counts": {"valid": 1, "test": 1}}
ITEMS = 12


def random_rows(rng, first_number, count):
    return [
        {
            "key": rng.randrange(5),
            "time": (time := rng.randrange(4)),
            "number": first_number + number,
            "item": rng.randrange(ITEMS + 1),
            "place": rng.randrange(3),
            "basket": rng.randrange(3),
            "recorded": time + rng.choice([0, 0, 0, 1]),
        }
        for number in range(count)
    ]


def columns(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


class Case:
    """Random ratings and clicks with many ties, and in plain Python what each sample sees of them."""

    def __init__(self, seed):
        rng = random.Random(seed)
        self.ratings, self.clicks = random_rows(rng, 0, 60), random_rows(rng, 100, 30)
        self.earlier_ties, self.one_sequence = [(True, False), (True, True), (False, True)][seed % 3]
        self.table = rng.choice([{}, {"ties": "place"}]) | rng.choice([{}, {"recorded": "recorded"}])
        self.tables = rng.choice([["ratings"], ["ratings", "clicks"], ["clicks", "ratings"]])
        self.options = rng.choice([{}, {"max_events": 3}, {"window": 1}]) | rng.choice([{}, {"order": "descending"}])
        self.opened = [rng.choice([-1, -1, 1, 2]) for _ in range(ITEMS)]

    def spec(self, *, ranks=True):
        fields = {"number": "raw", "age": {"kind": "raw", "time": "age"}}
        spec = {
            "tables": {"ratings": TICKS | self.table, "clicks": TICKS},
            "samples": {
                "table": "ratings",
                "earlier_ties": self.earlier_ties,
                "split": LAST | {"one_sequence": self.one_sequence},
            },
            "fit_split": "train",
            "inputs": {
                "history": {"kind": "columns", "events": dict.fromkeys(self.tables, fields), **self.options},
                "numbers": {"kind": "tokens", "events": {"ratings": {"number": "vocabulary"}}},
            },
            "targets": {"own": {"kind": "label", "column": "number"}},
        }
        if ranks:
            interactions = dict.fromkeys(self.tables, "item")
            negatives = {"count": ITEMS, "exclude": "history", "interactions": interactions}
            spec["tables"]["items"] = {"key": "item", "time": "time", "time_unit": "ticks"}
            spec["inputs"]["items"] = {"kind": "catalogue", "items": {"items": {}}, "seen": interactions}
            spec["inputs"]["slate"] = {"kind": "candidates", "items": {"items": {}}, "negatives": negatives}
        return spec

    def frames(self, *, ranks=True):
        items = {"items": {"item": list(range(ITEMS)), "time": self.opened}} if ranks else {}
        return {"ratings": columns(self.ratings), "clicks": columns(self.clicks)} | items

    def place(self, row):
        """Where a row comes among its entity's."""
        table = "ratings" if row["number"] < 100 else "clicks"
        tie = row["place"] if table == "ratings" and "ties" in self.table else 0
        return row["time"], self.tables.index(table), tie, row["number"]

    def samples(self, split):
        chosen = {"test": slice(-1, None), "valid": slice(-2, -1), "train": slice(-3 if self.one_sequence else 0, -2)}
        by_key = [sorted((row for row in self.ratings if row["key"] == key), key=self.place) for key in range(5)]
        return sorted((row for own in by_key for row in own[chosen[split]]), key=lambda row: row["number"])

    def visible(self, sample, split):
        is_sequence = self.one_sequence and split == "train"

        def sees(row):
            if row["number"] >= 100:
                return "clicks" in self.tables and row["time"] < sample["time"]
            known = row["recorded"] if "recorded" in self.table else row["time"]
            comes_first = self.place(row) < self.place(sample) or (is_sequence and row is sample)
            is_tie = known == row["time"] == sample["time"]
            return known < sample["time"] or (is_tie and comes_first and (self.earlier_ties or is_sequence))

        return sorted((r for r in self.ratings + self.clicks if r["key"] == sample["key"] and sees(r)), key=self.place)

    def history(self, sample, split):
        rows = [
            row for row in self.visible(sample, split) if sample["time"] - row["time"] <= self.options.get("window", 9)
        ]
        rows = rows[-self.options.get("max_events", 99) :]
        return rows[::-1] if "order" in self.options else rows


@pytest.mark.parametrize("seed", range(15))
def test_histories_labels_seen_items_and_fitting_are_what_plain_python_says(seed, device):
    case = Case(seed)
    data = eb.prepare(case.spec(), tables=case.frames(), device=device)
    items = data.catalogue("items")["ids"]
    for split in ("train", "valid", "test"):
        batch, samples = whole(data, split), case.samples(split)
        numbers = [sample["number"] for sample in samples]
        assert batch.metadata["sample_index"].tolist() == numbers
        has_label = not (case.one_sequence and split == "train")
        assert batch.targets["own"]["present"].tolist() == [has_label] * len(samples)
        assert batch.targets["own"]["values"].tolist() == [number * has_label for number in numbers]

        history, seen = batch.inputs["history"], batch.inputs["items"]["seen"]
        found = zip(*(by_sample(history, values) for values in history["values"].values()), strict=True)
        lists = zip(by_sample(seen, seen["index"]), batch.metadata["candidate_id"]["slate"], strict=True)
        for sample, (shown, ages), (seen_rows, negatives) in zip(samples, found, lists, strict=True):
            rows = case.history(sample, split)
            assert (shown, ages) == ([row["number"] for row in rows], [sample["time"] - row["time"] for row in rows])
            existing = {item for item in range(ITEMS) if case.opened[item] < sample["time"]}
            met = {row["item"] for row in case.visible(sample, split)} & existing
            assert sorted(items[row] for row in seen_rows) == sorted(met)
            assert sorted(negatives) == sorted(existing - met)

    fitted_on = {row["number"] for sample in case.samples("train") for row in case.visible(sample, "train")}
    assert data.fitted.encoders["inputs.numbers.events.ratings.number"].values == tuple(
        sorted(fitted_on - {*range(100, 130)})
    )


@pytest.mark.parametrize("seed", [0, 1, 5])
def test_ties_are_the_same_in_shards_and_pass_the_audit(seed, tmp_path):
    case = Case(seed)
    compared(case.spec(), tmp_path, limit="20KB", tables=case.frames())
    assert eb.audit(case.spec(), tables=case.frames(), count=4, device="cpu").leaks == []


def ratings(device="cpu", *, table=None, encoder=None, label=None, history=None, **samples):
    """One user rates a, b and c at the time 1, in the baskets 0, 1 and 0, and then d, b and e at the time 2."""
    spec = {
        "tables": {"ratings": TICKS | (table or {})},
        "samples": {"table": "ratings", "split": LAST, **samples},
        "fit_split": "train",
        "encoders": {"item": {"kind": "vocabulary", **(encoder or {})}},
        "id_spaces": {"items": {}},
        "inputs": {
            "history": {
                "kind": "tokens",
                "events": {"ratings": {"item": {"encoder": "item"}}},
                "id_space": "items",
                **(history or {}),
            }
        },
        "targets": {
            "next": {"kind": "label", "column": "item", "encoding": {"encoder": "item"}, "id_space": "items"}
            | (label or {})
        },
    }
    rows = {"key": [1] * 6, "time": [1, 1, 1, 2, 2, 2], "item": list("abcdbe"), "basket": [0, 1, 0, 2, 3, 4]}
    return eb.prepare(spec, tables={"ratings": rows}, device=device)


def histories(data, split):
    history = whole(data, split).inputs["history"]
    return [
        "".join(token.value or "?" for token in data.decode("history", ids))
        for ids in by_sample(history, history["ids"])
    ]


def test_a_sample_sees_the_earlier_groups_of_its_time_and_never_its_own(device):
    data = ratings(device, table={"group": "basket"}, earlier_ties=True)
    assert histories(data, "train") == ["", "ac", "", "acb"]


def test_each_tile_of_a_training_sequence_sees_its_ties(device):
    data = ratings(device, split=LAST | {"one_sequence": True}, history={"max_events": 2, "stride": 2})
    assert histories(data, "train") == ["cd", "ab"]
    assert whole(data, "train").targets["next"]["values"].tolist() == [IGNORE, IGNORE]


def test_hidden_ties_are_counted_in_a_warning_that_either_value_settles(caplog):
    for value in (True, False):
        ratings(earlier_ties=value, split=LAST | {"one_sequence": True})
    assert "own time" not in caplog.text
    assert "of 'train' has this label" not in caplog.text
    ratings()
    assert "own time (2 of 4 in 'train', 1 of 1 in 'valid', 1 of 1 in 'test')" in caplog.text


def test_a_vocabulary_can_cover_the_labels_of_training_and_counts_each_row_once(device, caplog):
    data = ratings(device, earlier_ties=True)
    assert whole(data, "train").targets["next"]["values"].tolist() == [FIRST, FIRST + 1, FIRST + 2, IGNORE]
    assert "targets.next.column: 1 of the fit split's 4 labels are -100" in caplog.text

    caplog.clear()
    data = ratings(device, earlier_ties=True, encoder={"cover_labels": True})
    assert whole(data, "train").targets["next"]["values"].tolist() == list(range(FIRST, FIRST + 4))
    assert whole(data, "test").targets["next"]["values"].tolist() == [IGNORE]
    assert "are -100" not in caplog.text
    assert ratings(device, encoder={"cover_labels": True, "min_count": 2}).fitted.encoders["encoders.item"].values == ()


def test_covered_labels_are_counted_alike_in_shards(tmp_path):
    case = Case(0)
    item = {"encoder": "item"}
    spec = case.spec(ranks=False) | {"encoders": {"item": {"kind": "vocabulary", "cover_labels": True}}}
    spec["inputs"] = {"history": {"kind": "tokens", "events": {"ratings": {"item": item}}}}
    spec["targets"] = {"next": {"kind": "label", "column": "item", "encoding": item}}
    data = compared(spec, tmp_path, limit="10KB", tables=case.frames(ranks=False))
    counts = Counter(sample["item"] for sample in case.samples("train"))
    assert data.fitted.encoders["encoders.item"].values == tuple(sorted(counts, key=lambda item: (-counts[item], item)))


def test_a_label_that_shares_an_encoder_but_not_an_id_space_is_warned_of(caplog):
    ratings()
    assert "id space" not in caplog.text
    ratings(label={"id_space": None})
    assert "shares its encoder with inputs.history.events.ratings.item but not its id space" in caplog.text
    assert "a value's id here is 4 lower" in caplog.text


def test_a_request_is_no_row_of_the_table_and_sees_none_of_its_own_time():
    data = ratings(earlier_ties=True)
    rows = {"key": [1, 1], "time": [1, 2], "item": ["a", "b"]}
    batch = data.fitted.encode(tables={"ratings": rows}, samples=[{"key": 1, "time": 2}, {"key": 1, "time": 3}])
    assert batch.inputs["history"]["lengths"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"earlier_ties": True, "at": [1, 2]}, "earlier_ties: needs samples that are the rows of a `table` of events"),
        ({"earlier_ties": True, "offset": -1}, "earlier_ties: needs each cut-off to be its row's time"),
        ({"split": LAST | {"one_sequence": True}, "table": {"group": "basket"}}, "Add `every: event`"),
        (
            {"earlier_ties": True, "label": {"table": "ratings", "aggregate": "first"}},
            "its window would start with rows",
        ),
    ],
)
def test_ties_are_refused_where_they_could_leak_or_mean_nothing(options, message):
    if "at" in options:
        options = options | {"label": {"table": "ratings", "aggregate": "first"}}
    with refused(message):
        ratings(**options)


@pytest.mark.parametrize("options", [{"earlier_ties": True}, {"split": LAST | {"one_sequence": True}}])
def test_a_tie_lists_only_its_own_timed_rows(options):
    """A list of the user's lines would show, in the first order, what the two later orders of that time hold."""

    def prepare(link):
        spec = {
            "tables": {
                "orders": TICKS | {"key": "order", "links": {"lines": {"table": "lines"} | link}},
                "lines": TICKS | {"entity": None},
            },
            "samples": {"table": "orders"} | options,
            "inputs": {"past": {"kind": "columns", "events": {"orders": {"lines.item": "raw"}}}},
        }
        rows = {"key": [1, 1, 1], "time": [5, 5, 5], "order": [0, 1, 2], "item": [10, 11, 12]}
        spec |= {"fit_split": "train"} if "split" in options else {}
        return eb.prepare(spec, tables={"orders": rows, "lines": rows}, device="cpu")

    with refused("lines.item: under `samples.*`, this list would show rows of the sample's own time"):
        prepare({"columns": "key", "many": "key"})
    with_first_order = prepare({"many": "order"})[0 if "split" in options else 1]
    assert with_first_order.inputs["past"]["values"]["lines.item"].tolist() == [10]


def test_a_preview_shows_the_seen_items():
    case = Case(0)
    text = str(eb.prepare(case.spec(), tables=case.frames(), device="cpu").preview(split="test", tables=case.frames()))
    assert "inputs.items.seen" in text
    assert "No source rows" not in text
