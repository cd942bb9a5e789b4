"""The manual's pages: their links, their anchors and their blocks of code."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

ROOT = Path(__file__).resolve().parents[2]
# Where a command can start; then any variables, and the program by any path.
KILN_COMMAND = re.compile(
    r"(?:^|[|;&(]|\b(?:until|while|if|do|then|sudo|xargs) ) *(?:\w+=\S* +)*(?:\S*/)?kiln(?= +(.*))",
    re.MULTILINE,
)


class Page:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._tokens = MarkdownIt().enable("table").parse(path.read_text())

    def _all_tokens(self) -> Iterator[Token]:
        for token in self._tokens:
            yield token
            yield from token.children or []

    def links(self) -> Iterator[str]:
        """Those that stay in the project, images included."""
        for token in self._all_tokens():
            found = [str(token.attrs[name]) for name in ("href", "src") if name in token.attrs]
            if token.type.startswith("html"):
                found += re.findall(r'(?:href|src)="(.*?)"', token.content)
            yield from (link for link in found if not re.match(r"[a-z]+:", link))

    def anchors(self) -> Iterator[str]:
        """As GitHub makes them."""
        seen: Counter[str] = Counter()
        for opening, inline in zip(self._tokens, self._tokens[1:], strict=False):
            if opening.type == "heading_open":
                text = "".join(child.content for child in inline.children or [])
                anchor = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
                yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
                seen[anchor] += 1

    def fences(self) -> list[tuple[str, str]]:
        """What follows each block's opening fence, and its text."""
        return [(t.info.strip(), t.content) for t in self._tokens if t.type == "fence"]

    def blocks(self, language: str) -> list[str]:
        return [text for info, text in self.fences() if info.partition(" ")[0] == language]

    def examples(self, language: str) -> list[str]:
        """The blocks that have no mark, such as `sh not run: REASON`."""
        return [text for info, text in self.fences() if info == language]

    def kiln_commands(self) -> Iterator[list[str]]:
        """The words of each in its shell blocks, up to any `--`. Quoted text is one word."""
        typed = re.findall(r"^\$ (.*)", "".join(self.blocks("console")), re.MULTILINE)
        text = "\n".join([*self.blocks("sh"), *typed]).replace("\\\n", " ")
        text = re.sub(r"(^| )#.*", "", text, flags=re.MULTILINE)
        for rest in KILN_COMMAND.findall(text):
            bare = re.sub(r"""'[^']*'|"[^"]*\"""", "TEXT", rest)
            yield re.split(r" --(?: |$)|[|;&()]", bare)[0].split()


def pages() -> list[Page]:
    below = [path for top in ("docs", "examples") for path in sorted((ROOT / top).rglob("*.md"))]
    return [Page(path) for path in (ROOT / "README.md", *below)]
