"""The negatives of a sampled softmax. A pool is spelled out as a list, which holds each id as often as it weighs."""

import math
from collections import Counter
from functools import cache

from tests.support.oracle.encoders import FIRST, IGNORE
from tests.support.oracle.hashes import NEGATIVES, chain, draw, named


class Negatives:
    """Draws for one tensor of labels, such as `targets.next.labels`, whose ids are of the `predicted` fields."""

    def __init__(self, oracle, target, labels_name, predicted, samples, epoch):
        options = target["negatives"] if isinstance(target["negatives"], dict) else {"count": target["negatives"]}
        self.count, self.is_shared = options["count"], options.get("per") == "batch"
        self.keys = [chain(sample["hash"], named(chain(0, *epoch, NEGATIVES), labels_name)) for sample in samples]
        self.pools = {}
        for field in predicted:
            counts = _counts(oracle, field.owner, field.key) if options.get("by") == "popularity" else Counter()
            indices = range(oracle.encoder(field.key).size)
            self.pools[field.key] = [oracle.first_id(field) + i for i in indices for _ in range(counts[i] or 1)]
        self.pools[None] = sorted(number for pool in self.pools.values() for number in pool)

    def _drawn(self, key, pool):
        """Return the ids and their `log_q`."""
        if not pool:
            return [0] * self.count, [0] * self.count
        ids = [pool[(draw(key, number) * 2**32 + (key >> 32)) * len(pool) >> 64] for number in range(self.count)]
        return ids, [math.log(pool.count(number) / len(pool)) for number in ids]

    def tensors(self, labels, lay_out):
        """`labels` has a (label, its field) for each slot of each sample. `lay_out` takes such lists and a fill."""
        shared, shared_log_q = self._drawn(self.keys[0], self.pools[None])
        fills = {"label_log_q": 0, "accidental_hits": [False] * self.count}
        if not self.is_shared:
            fills = {"label_log_q": 0, "negatives": [0] * self.count, "log_q": [0] * self.count}

        def of_slot(key, position, label, field):
            if label == IGNORE:
                return fills
            pool = self.pools[None if field is None or self.is_shared else field.key]
            found = {"label_log_q": math.log(pool.count(label) / len(pool)) if label in pool else 0}
            if self.is_shared:
                return found | {"accidental_hits": [number in (label, 0) for number in shared]}
            ids, log_q = self._drawn(chain(key, position), [number for number in pool if number != label])
            return found | {"negatives": ids, "log_q": log_q}

        slots = [
            [of_slot(key, position, *slot) for position, slot in enumerate(own)]
            for key, own in zip(self.keys, labels, strict=True)
        ]
        tensors = {name: lay_out([[slot[name] for slot in own] for own in slots], fill) for name, fill in fills.items()}
        return tensors | ({"negatives": shared, "log_q": shared_log_q} if self.is_shared else {})


@cache
def _counts(oracle, name, key):
    """Count an input's ids of one encoder, from 0, in the rows that fitting sees."""
    counts = Counter()
    for field in oracle.own(name, "tokens") or oracle.own(name, "values"):
        if field.key != key or field.time_delta:
            continue
        for table in oracle.parts[name]["events"] if field.name == "tuple" else field.tables:
            for row in oracle.fit_rows(table):
                if field.name == "tuple":
                    counts[oracle.encoder(key).of(oracle.tuple_of(name, table, row, even_if_dropped=True))] += 1
                else:
                    counts.update(number - FIRST for number, _ in oracle.pieces(field, table, row) or ())
    return counts
