"""`eventbatch diff`."""

import json
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import eventbatch as eb
from eventbatch.batch import leaves_of
from eventbatch.load.assembler import Assembler
from eventbatch.tools import cli
from eventbatch.tools.diff.owners import owner_of
from tests.support.small_datasets import TICKS, masked, prepare_lengths, varied_lengths, whole

NAN, INF = float("nan"), float("inf")


@pytest.fixture
def diff(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["eventbatch", "diff", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        printed = capsys.readouterr()
        is_json = "--json" in arguments and not printed.err
        return stopped.value.code, json.loads(printed.out, parse_constant=pytest.fail) if is_json else "".join(printed)

    return run


@pytest.mark.parametrize(
    ("other", "layout"), [("emulated", "padded"), ("cpu", "packed"), ("cpu", {"kind": "rows", "width": 50})]
)
def test_one_wrong_id_is_found_among_200_batches(other, diff, tmp_path, layout):
    datasets = [
        prepare_lengths(varied_lengths(600) + 2, name, target=masked(), layout=layout) for name in ("cpu", other)
    ]
    assert len(list(datasets[0].loader(batch_size=3, dumper=eb.dumps.Dumper(tmp_path / "a")))) == 200
    dumper = eb.dumps.Dumper(tmp_path / "b")
    for dumper.step, batch in enumerate(datasets[1].loader(batch_size=3)):
        history = batch.inputs["history"]
        if dumper.step == 137:
            real = history.get("valid", torch.ones_like(history["ids"])).nonzero()
            place = real[history["lengths"][0] + 1].tolist()
            right = history["ids"][*place].item()
            history["ids"][*place] += 2
        dumper.dump("batch", batch)

    status, report = diff(tmp_path / "a", tmp_path / "b", "--json")
    assert (status, report["differences"], report["first"]["dump"]["step"]) == (1, 1, 137)
    assert report["first"]["address"] == ["inputs", "history", "ids"]
    assert report["first"]["largest_at"] == {"index": place, "values": [right, right + 2]}
    assert report["first"]["sample"]["sample_index"] == 137 * 3 + 1
    assert diff(tmp_path / "a", tmp_path / "a")[0] == 0


def dump_pair(tmp_path, a, b):
    for folder, value in (("a", a), ("b", b)):
        eb.dumps.Dumper(tmp_path / folder).dump("x", torch.as_tensor(value))
    return tmp_path / "a", tmp_path / "b"


@pytest.mark.parametrize(
    ("a", "b", "flags", "status", "text"),
    [
        ([1.0, NAN, INF], [1.0, NAN, INF], [], 0, "float32[3]; equal"),
        ([0.0, 1.0], [0.0, 1.000001], [], 0, "within tolerance; largest difference 9.54e-07 at [1]"),
        ([1.0], [1.000001], ["--rtol", "0"], 1, "1 of 1 values differ"),
        ([1.0], [1.5], ["--atol", "0.5"], 0, "within tolerance"),
        ([1e6, 1.0], [1e6 + 4, 2.0], [], 1, "largest difference 1 at [1], 1.0 against 2.0"),
        ([5.0, 1.0], [9.0, NAN], [], 1, "NaN against a number; largest difference nan at [1]"),
        ([INF], [1.0], [], 1, "largest difference inf"),
        ([2**60], [2**60 + 1], ["--atol", "9"], 1, "largest difference 1 at [0]"),
        ([-(2**63)], [2**63 - 1], [], 1, f"largest difference {2**64 - 1}"),
        ([[True, False]], [[True, True]], [], 1, "at [0, 1], False against True"),
        ([1, 2], [[1, 2]], [], 1, "int64[2] against int64[1, 2]; shapes differ"),
        ([1.0], torch.ones(1).bfloat16(), [], 1, "dtypes differ"),
        ([], [], [], 0, "float32[0]; equal"),
    ],
)
def test_what_counts_as_a_difference(diff, tmp_path, a, b, flags, status, text):
    folders = dump_pair(tmp_path, a, b)
    found, printed = diff(*folders, *flags)
    assert (found, text in printed) == (status, True), printed
    assert diff(*folders, *flags, "--json")[1]["differences"] == status


def test_the_first_divergence_is_the_first_made_and_a_lone_dump_is_one(diff, tmp_path):
    a, b = (eb.dumps.Dumper(tmp_path / name) for name in "ab")
    b.dump("extra", torch.ones(1), step=10)
    for dumper, value in ((a, torch.ones(1)), (b, torch.zeros(1))):
        dumper.dump("other rank", value, step=11, rank=1)
        dumper.dump("z", value, step=10)
        dumper.dump("validation", value, step=0)
    _, report = diff(a.folder, b.folder, "--json")
    assert [tensor["dump"]["name"] for tensor in report["tensors"]] == ["extra", "z", "validation", "other rank"]
    assert diff(a.folder, b.folder)[1].startswith("First divergence: 'extra' (step=10, rank=0)\n  only in B\n")


def test_dumps_of_one_rank_alone_do_not_upset_the_order_of_the_rest(diff, tmp_path):
    for folder in "ab":
        dumper = eb.dumps.Dumper(tmp_path / folder)
        dumper.dump("sanity check", torch.ones(1), step=9)
        for rank, bad_from in ((1, 3), (0, 2)):
            for step in range(5):
                dumper.dump("loss", torch.tensor(folder == "b" and step >= bad_from), step=step, rank=rank)
    assert diff(tmp_path / "a", tmp_path / "b")[1].startswith("First divergence: 'loss' (step=2, rank=0)")


def test_a_batchs_ids_and_the_users_own_additions_are_compared(diff, tmp_path):
    for folder in "ab":
        (batch,) = prepare_lengths([1], "cpu", columns={"id": [folder]}, sample={"id": "id"}).loader(batch_size=1)
        batch.inputs["own"] = torch.tensor([ord(folder)])
        eb.dumps.Dumper(tmp_path / folder).dump("batch", batch)
    _, report = diff(tmp_path / "a", tmp_path / "b", "--json")
    assert [t["address"] for t in report["tensors"] if t["problem"]] == [["inputs", "own"], ["metadata", "sample_id"]]


def test_sglang_dumps_pair_with_ours_and_may_hold_plain_data(diff, tmp_path):
    eb.dumps.Dumper(tmp_path / "a").dump("x", torch.ones(2), step=1, layer=3)
    (tmp_path / "b").mkdir()
    torch.save(torch.ones(2), tmp_path / "b" / "forward_pass_id=1___rank=0___name=x___dump_index=9___layer=3.pt")
    assert diff(tmp_path / "a", tmp_path / "b")[0] == 0
    for folder, mode in (("a", "prefill"), ("b", "decode")):
        torch.save({"ids": [1, 2], "mode": mode}, tmp_path / folder / "step=2___rank=0___name=y___dump_index=10.pt")
    status, printed = diff(tmp_path / "a", tmp_path / "b", "--only-differences")
    assert status == 1
    assert printed.endswith("\n\n! 'y' (step=2, rank=0) mode: prefill against decode\n1 of 4 comparisons differ.\n")


@pytest.fixture
def spec(tmp_path):
    events = {"key": list("abbcc"), "time": [1, 1, 2, 1, 2], "shop": list("vwxyz"), "amount": [1.0, 2, 3, 4, 5]}
    pq.write_table(pa.table(events), tmp_path / "events.parquet")
    fields = {"events": {"events": {"shop": "vocabulary", "amount": "buckets"}}, "layout": "packed"}
    content = {
        "tables": {"events": TICKS | {"path": "events.parquet"}},
        "inputs": {"history": {"kind": "tokens", **fields}, "recent": {"kind": "columns", **fields}},
        "targets": {"mlm": {"input": "history", **masked(token_rate=1)}},
    }
    (tmp_path / "spec.json").write_text(json.dumps(content))
    return tmp_path / "spec.json"


def test_the_backends_agree_on_a_spec_and_nothing_is_dumped(gpu, diff, spec, monkeypatch):
    monkeypatch.setenv("EVENTBATCH_DUMP_DIR", str(spec.parent / "dumps"))
    status, printed = diff("--spec", spec, "--devices", "cpu", gpu, "--only-differences")
    results = [line for line in printed.splitlines() if not line.startswith("warning: targets.mlm: masks")]
    assert (status, results) == (0, ["0 of 24 comparisons differ."])
    assert not (spec.parent / "dumps").exists()


@pytest.mark.parametrize(
    ("address", "slot", "entity", "field"),
    [
        (("inputs", "history", "ids"), 3, "b", "events.amount"),
        (("targets", "mlm", "labels"), 6, "c", "events.shop"),
        (("inputs", "recent", "values", "amount"), 2, "b", "amount"),
    ],
)
def test_a_fault_in_one_backend_is_traced_to_its_sample_and_field(
    diff, spec, monkeypatch, address, slot, entity, field
):
    assemble, calls = Assembler.tensors, []

    def spoil_the_second(self, step):
        calls.append(tensors := assemble(self, step))
        tensors[address][slot] -= len(calls) - 1
        return tensors

    monkeypatch.setattr(Assembler, "tensors", spoil_the_second)
    status, printed = diff("--spec", spec, "--devices", "cpu", "emulated")
    assert status == 1
    assert f"entity_id '{entity}'\n  field '{field}'\n" in printed


@pytest.mark.parametrize("layout", ["padded", "packed", {"kind": "rows", "width": 4}])
def test_each_kind_of_tensor_is_traced_to_the_sample_that_owns_it(layout):
    """Every id and value is its sample's key, which is its place in the batch plus 4."""
    keys = [4, 4, 4, 5, 6, 6]
    events = {"key": keys, "time": [1, 2, 3, 1, 1, 2], "tags": [[key] * (7 - key) for key in keys]}
    ids = {"kind": "vocabulary", "values": [4, 5, 6]}
    nested = {"kind": "nested", "events": {"e": {"tags": ids}}, "columns": {"e": {"key": "raw"}}, "layout": layout}
    inputs = {name: nested | {"token_layout": name} for name in ("padded", "packed")}
    inputs["lists"] = {"kind": "columns", "events": {"e": {"tags": "raw"}}, "layout": layout}
    inputs["plain"] = {"kind": "columns", "events": {"e": {"key": "raw"}}, "layout": layout}
    spec = {"tables": {"e": TICKS}, "inputs": inputs, "targets": {"next": {"kind": "next_event", "input": "plain"}}}
    batch = whole(eb.prepare(spec, tables={"e": events}, device="cpu"))
    tensors = {a: leaf for a, leaf in leaves_of(batch)[0].items() if "ids" in a or "values" in a}
    assert len(tensors) == 7
    for address, tensor in tensors.items():
        places = [tuple(index) for index in (tensor >= 4).nonzero().tolist()]
        assert [owner_of(batch, address, index) + 4 for index in places] == tensor[tensor >= 4].tolist() != []
    assert owner_of(batch, ("inputs", "plain", "lengths"), (2,)) == 2


def test_an_error_is_neither_agreement_nor_a_difference(diff, tmp_path, spec):
    for arguments, message in [
        ([tmp_path], "give either two folders"),
        ([tmp_path, tmp_path / "missing"], "cannot list the dumps"),
        ([tmp_path, tmp_path], "holds a dump"),
        ([tmp_path, tmp_path, "--rtol", "nan"], "numbers from 0"),
        (["--spec", spec, "--devices", "cpu", "cuda:99"], "device='cuda:99'"),
    ]:
        status, printed = diff(*arguments)
        assert (status, message in printed) == (2, True), printed
