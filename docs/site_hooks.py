"""Lets mkdocs build the site from the files that a repository's viewer shows, whose links may leave docs/."""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parent.parent
OUTSIDE = {"index.md": "README.md", "CHANGELOG.md": "CHANGELOG.md"}
_LINK = re.compile(r"(?<=\]\()(?!https?:)[^)#\s]+")


def on_files(files: Files, config: Any) -> Files:
    """Adds the README and the changelog, and a page for each source file that a page links to."""
    for name, source in OUTSIDE.items():
        text = _LINK.sub(lambda link: f"../{link[0]}".removeprefix("../docs/"), (ROOT / source).read_text("utf-8"))
        files.append(File.generated(config, name, content=text))
    links = {link for page in files.documentation_pages() for link in _LINK.findall(page.content_string)}
    for link in sorted(links):
        if _page_of(link).startswith("source/"):
            files.append(File.generated(config, _page_of(link), content=_listing(ROOT / link.removeprefix("../"))))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    is_source = page.file.src_uri.startswith("source/")
    return markdown if is_source else _LINK.sub(lambda link: _page_of(link[0]), markdown)


def _page_of(link: str) -> str:
    if not link.startswith("../"):
        return link
    path = link.removeprefix("../")
    return next((name for name, source in OUTSIDE.items() if source == path), f"source/{path}.md")


def _listing(path: Path) -> str:
    files = sorted([*path.glob("*.py"), *path.glob("*.toml")]) if path.is_dir() else [path]
    blocks = (f'````{file.suffix[1:] or "text"} title="{file.name}"\n{file.read_text("utf-8")}````' for file in files)
    return "\n\n".join([f"# {path.relative_to(ROOT)}", *blocks])
