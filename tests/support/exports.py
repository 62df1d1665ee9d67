"""Prepare a small table of events, and look at what each sample gets."""

import eventbatch as eb


def prepared(rows, users, *, encoding="raw", table=None, **options):
    """`rows` is a path or a frame with the columns `user`, `time` and `value`. The samples see all of them."""
    spec = {
        "tables": {"events": {"entity": "user", "time": "time", "time_unit": "s"} | (table or {})},
        "samples": {"entity": "user"},
        "inputs": {"history": {"kind": "columns", "events": {"events": {"value": encoding}}}},
    }
    if not spec["tables"]["events"]["time_unit"]:
        del spec["tables"]["events"]["time_unit"]
    options.setdefault("device", "cpu")
    return eb.prepare(spec, tables={"events": rows}, samples={"user": users}, **options)


def values_of(data):
    """Return each sample's values, in the order of the samples."""
    histories = {}
    for batch in data.loader(batch_size=64):
        history = batch.inputs["history"]
        samples = batch.metadata["sample_index"].tolist()
        rows = zip(samples, history["values"]["value"].tolist(), history["lengths"], strict=True)
        histories |= {sample: values[:length] for sample, values, length in rows}
    return [histories[sample] for sample in sorted(histories)]


def histories(rows, users, **options):
    return values_of(prepared(rows, users, **options))


def written(folder, **files):
    """Write each text as a CSV file in a new folder, and return that."""
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / f"{name}.csv").write_text(text)
    return folder


def warnings_in(caplog):
    return [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
