"""Copies the manual to where the site is built from.

A page may link to any file of the repository, such as a program in `examples/`. A site has only its own pages, so each
such file or folder becomes a page under `repository/`, and the link is pointed there.
"""

import os
import re
import shutil
from pathlib import Path

_CODE_OR_LINK = re.compile(
    r"^ *(?P<fence>`{3,}).*?^ *(?P=fence)|`[^`\n]*`|\]\((?P<file>[^)#\s]+)(?P<anchor>#[^)\s]*)?\)",
    re.MULTILINE | re.DOTALL,
)
_URL = re.compile(r"[a-z]+:")
_IMAGES = (".svg", ".png")
_NOT_SEARCHED = "---\nsearch:\n  exclude: true\n---\n\n"


class BrokenSiteError(Exception):
    """The site cannot be built, as when a link leads nowhere."""


def link_targets(markdown: str) -> list[str]:
    """List the files that a text links to, as it writes them."""
    return [match["file"] for match in _CODE_OR_LINK.finditer(markdown) if _is_local_link(match)]


def stage(repository: Path, folder: Path) -> None:
    """Copy `docs/`, and all that it links to, into `folder`."""
    repository = repository.resolve()
    sources = sorted(path for path in (repository / "docs").rglob("*") if path.is_file())
    problems = []
    # The list grows while it is read, since a linked file may have links of its own.
    for source in sources:
        copy = folder / _place_in_site(source, repository)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if copy.suffix != ".md":
            shutil.copy(source, copy)
            continue

        text, targets = _with_links_in_site(source, repository)
        copy.write_text(text, encoding="utf-8")
        for target in targets:
            if not (target.exists() and target.is_relative_to(repository)):
                name = os.path.relpath(target, repository)
                problems.append(f"{source.relative_to(repository)} links to {name}, which is not in the repository.")
            elif target not in sources:
                sources.append(target)
    if problems:
        raise BrokenSiteError("\n".join(problems))


def _is_local_link(match: re.Match[str]) -> bool:
    return bool(match["file"]) and not _URL.match(match["file"])


def _place_in_site(source: Path, repository: Path) -> Path:
    if source.is_file() and source.is_relative_to(repository / "docs"):
        return source.relative_to(repository / "docs")
    place = Path("repository", os.path.relpath(source, repository))
    if place.suffix in (".md", *_IMAGES):
        return place
    return place.with_name(f"{place.name}.md")


def _with_links_in_site(source: Path, repository: Path) -> tuple[str, list[Path]]:
    """Return a file or folder as a page whose links lead to the site's pages, and the files that it links to."""
    own_folder = _place_in_site(source, repository).parent
    targets = []

    def point_into_site(match: re.Match[str]) -> str:
        if not _is_local_link(match):
            return match[0]
        target = (source.parent / match["file"]).resolve()
        targets.append(target)
        link = Path(os.path.relpath(_place_in_site(target, repository), own_folder))
        return f"]({link.as_posix()}{match['anchor'] or ''})"

    return _CODE_OR_LINK.sub(point_into_site, _as_markdown(source, repository)), targets


def _as_markdown(source: Path, repository: Path) -> str:
    heading = f"{_NOT_SEARCHED}# {source.relative_to(repository).as_posix()}\n\n"
    if source.is_dir():
        names = sorted(path.name for path in source.iterdir() if not path.name.startswith((".", "__")))
        return heading + "".join(f"- [`{name}`]({source.name}/{name})\n" for name in names)
    text = source.read_text(encoding="utf-8", errors="replace")
    if source.suffix == ".md":
        return text
    return f"{heading}``````{source.suffix.lstrip('.')}\n{text.rstrip()}\n``````\n"
