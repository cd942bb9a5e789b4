"""As at E2B, an image that a cell saves to a file is a result too."""

import functools
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from IPython.core.display_functions import display
from matplotlib.figure import Figure
from PIL import Image

# The PNG files of this cell's figures that have not been shown.
unshown: dict[Path, None] = {}


def note_shown(figure: Figure) -> None:
    for path in vars(figure).pop("kiln_files", ()):
        unshown.pop(path, None)


def show_saved_figures() -> None:
    while unshown:
        del unshown[path := next(iter(unshown))]
        with suppress(OSError):
            display({"image/png": path.read_bytes(), "text/plain": str(path)}, raw=True)


def watch(shell: Any) -> None:
    save_image, save_figure = Image.Image.save, Figure.savefig

    @functools.wraps(save_image)
    def save(image: Image.Image, fp: Any, *more: Any, **options: Any) -> None:
        save_image(image, fp, *more, **options)
        if isinstance(fp, str | os.PathLike) and sys._getframe(1).f_globals is shell.user_ns:
            display(image)

    def show(image: Image.Image, title: str | None = None) -> None:
        display(image)

    @functools.wraps(save_figure)
    def savefig(figure: Figure, fname: Any, **options: Any) -> None:
        save_figure(figure, fname, **options)
        if isinstance(fname, str | Path) and Path(fname).suffix.lower() == ".png":
            unshown[path := Path(fname).absolute()] = None
            vars(figure).setdefault("kiln_files", []).append(path)

    for owner, method in ((Image.Image, save), (Image.Image, show), (Figure, savefig)):
        setattr(owner, method.__name__, method)
    # After post_execute, at which the open figures are shown.
    shell.events.register("post_run_cell", lambda _: show_saved_figures())
