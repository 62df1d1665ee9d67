"""What the words of a column's or a table's name suggest."""

import re
import unicodedata
from functools import lru_cache


class Words:
    """Matches a name that has one of these words. `*` stands for any letters."""

    def __init__(self, listed: str) -> None:
        self._pattern = re.compile("|".join(listed.replace("*", r"\w*").split()))

    def __call__(self, name: str) -> bool:
        return any(map(self._pattern.fullmatch, words_of(name)))

    def make_up(self, name: str) -> bool:
        """Say whether the name has only these words."""
        words = words_of(name)
        return bool(words) and all(map(self._pattern.fullmatch, words))

    def end(self, name: str) -> bool:
        """Say whether the name's last word is one of these."""
        return any(map(self._pattern.fullmatch, words_of(name)[-1:]))


@lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    """Split a name at its marks and capitals. A type after a colon, as RecBole writes it, is no word.

    >>> words_of("CustomerID"), words_of("closed_at 2"), words_of("item_id:token")
    (('customer', 'id'), ('closed', 'at', '2'), ('item', 'id'))
    """
    untyped = re.sub(r":(token|float)(_seq)?$", "", unicodedata.normalize("NFKC", name))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", untyped)
    return tuple(re.findall(r"[^\W_]+", spaced.casefold()))


def singular(name: str) -> str:
    return re.sub("ies$", "y", "".join(words_of(name))).removesuffix("s")


@lru_cache(maxsize=4096)
def subject_of(name: str) -> str:
    """Return what a name is about, without the words that only say that it is a key. It may be about nothing.

    >>> subject_of("ShopID"), subject_of("shops"), subject_of("itemid"), subject_of("id"), subject_of("c3")
    ('shop', 'shop', 'item', '', '')
    """
    telling = [word for word in words_of(name) if not BLANK(word)]
    return singular(re.sub(r"(?<=\w{3})id$", "", "".join(telling)))


_PEOPLE = (
    "user customer cust client patient person subject member account visitor player student cardholder household driver"
)

ENTITY = Words(" ".join(f"{word}s? {word}id" for word in _PEOPLE.split()) + " people uid entity")
KEY = Words("id uid uuid guid key pk sku no nr number (user|customer|item|*order|product|session|row|movie|event)id")
BLANK = Words(r"id uid uuid guid key pk fk ref no nr number code index unnamed \d+ [a-z]\d* (col|column|field|var)\d*")
"""Words that say nothing of what a column holds."""
CODE = Words("code zip* postcode ndc gsn mcc icd* type category class concept version source")
MEASURE = Words("value* result* reading measurement")
MEASURED = Words("*itemid item concept code test metric sensor variable name")
QUANTITY = Words(
    "amount quantity qty count total price cost age score rating rank position points seq* size weight height length "
    "duration seconds? minutes? hours? days? weeks? months? years? percent* pct value*"
)
TIME = Words("*time *date *timestamp ts at t epoch created when")
DATE = Words("*date")
TICK = Words("time timestamp ts t step tick day week")
BIRTH = Words("birth* born dob")
ORIGIN = Words("added created founded introduced joined launch* opened publish* regist* release* sign* since")
"""Of the time when a thing came to be, which says nothing of when other rows came to refer to it."""
RECORDED = Words("store(time|date) stored recorded ingest* loaded inserted entered received")
SAMPLES = Words("labels? targets? cohort samples")
SPLIT = Words("split k?fold")
AROUND_SPLIT = Words("split k?fold data dataset set cv name id train test eval")
"""With any other word, as in `stock_split`, a name means something else."""
TRAINING = Words("train training")
SPLIT_NAME = Words(r"train training val valid validation dev test testing tuning eval holdout held out \d+")
LATER = Words(
    "closed? closing resol(ved|ution) end(ed|time|date)? stop(ped|time|date)? finish* complet(ed|ion) disch* *outtime "
    "outcome expire* death* dod died deceased final cancel* refund* returned chargeback churn* fraud* defaulted "
    "paid settled shipped delivered updated modified deleted duration los last latest lifetime"
)
"""Of what happens to a row after its own time."""
STATE = Words("status*")
STEADY = Words("marital http")
"""Makes a `status` one that does not move on."""
LABEL = Words("label target y")
