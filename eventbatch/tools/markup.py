"""HTML as a tree of elements, so that no text can become markup."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, tostring

from eventbatch.tools.text import visible_lines


def tag(name: str, /, *children: "Element | str", **attributes: str) -> Element:
    """Make an element.

    >>> as_html(tag("p", "<b>", tag("i", "x"), "&", class_="note"))
    '<p class="note">&lt;b&gt;<i>x</i>&amp;</p>'
    """
    element = Element(name, {key.rstrip("_").replace("_", "-"): visible_lines(v) for key, v in attributes.items()})
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + visible_lines(child)
        else:
            element.text = (element.text or "") + visible_lines(child)
    return element


def table(header: Sequence[str], rows: Iterable[Sequence["Element | str"]]) -> Element:
    head = tag("thead", tag("tr", *(tag("th", name) for name in header)))
    return tag("table", head, tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows)))


def as_html(element: Element) -> str:
    return tostring(element, encoding="unicode", method="html")
