"""The formats of a result, under the SDKs' names."""

import base64
import sys
from contextlib import suppress
from typing import Any

import pandas
from IPython.core.formatters import DisplayFormatter
from matplotlib.figure import Figure

from kiln_interpreter.python import charts, images
from kiln_interpreter.python.values import Converter, TooMany

FIELDS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/javascript": "javascript",
    "application/json": "json",
    "kiln/data": "data",
    "kiln/chart": "chart",
}


def columns(frame: pandas.DataFrame) -> object:
    convert = Converter(str)
    convert.expect(frame.size)
    return convert({name: column.tolist() for name, column in frame.items()})


def further_formats(value: object) -> dict[str, object]:
    if type(value) is str:
        return {"text/plain": value}
    if isinstance(value, pandas.DataFrame):
        return {"kiln/data": columns(value)}
    if isinstance(value, Figure):
        images.note_shown(value)
        chart = charts.of_figure(value)
        return {"kiln/chart": Converter(str)(chart)} if chart else {}
    if isinstance(value, dict | list):
        with suppress(TypeError, RecursionError):
            return {"application/json": Converter()(value)}
    return {}


class Formatter(DisplayFormatter):  # type: ignore[misc]
    def format(self, obj: object, include: Any = None, exclude: Any = None) -> tuple[Any, Any]:
        formats, metadata = super().format(obj, include, exclude)
        try:
            if formats and not include:
                formats.update(further_formats(obj))
        except Exception as error:
            why = error if isinstance(error, TooMany) else repr(error)
            print(f"kiln: a result comes without its data: {why}", file=sys.stderr)
        return formats, metadata


def event(formats: dict[str, Any], main: bool) -> dict[str, Any]:
    result: dict[str, Any] = {"type": "result", "is_main_result": main, "extra": {}}
    for kind, value in formats.items():
        if isinstance(value, bytes):
            value = base64.b64encode(value).decode()
        elif not kind.startswith("kiln/"):
            try:
                value = Converter(str)(value)
            except TooMany as error:
                print(f"kiln: a result comes without its {kind}: {error}", file=sys.stderr)
                continue
        if kind in FIELDS:
            result[FIELDS[kind]] = value
        else:
            result["extra"][kind] = value
    return result
