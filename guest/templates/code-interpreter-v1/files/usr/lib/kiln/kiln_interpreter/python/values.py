"""Turns Python's, numpy's and pandas' values into those of JSON."""

import datetime
import math
from collections.abc import Callable
from typing import NoReturn

import numpy
import pandas

from kiln_interpreter import limits


class TooMany(ValueError):
    def __init__(self) -> None:
        super().__init__(f"it has over {limits.RESULT_VALUES} values")


def refuse(value: object) -> NoReturn:
    raise TypeError(f"JSON has nothing for a {type(value).__name__}")


class Converter:
    """For one result. Raises TooMany. `otherwise` gets each value of a type that JSON lacks."""

    def __init__(self, otherwise: Callable[[object], object] = refuse):
        self.otherwise = otherwise
        self.room = limits.RESULT_VALUES

    def expect(self, count: int) -> None:
        if count > self.room:
            raise TooMany

    def __call__(self, value: object) -> object:
        self.expect(1)
        self.room -= 1
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else None
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, list | tuple):
            self.expect(len(value))
            return [self(item) for item in value]
        if isinstance(value, dict):
            return {self.key(name): self(item) for name, item in value.items()}
        if value is pandas.NaT or value is pandas.NA:
            return None
        if isinstance(value, datetime.date | datetime.time):
            return value.isoformat()
        if isinstance(value, numpy.datetime64):
            return self(pandas.Timestamp(value))
        if isinstance(value, numpy.floating):
            return self(float(value))
        if isinstance(value, numpy.ndarray | numpy.generic) and value.dtype.kind != "c":
            self.expect(value.size)
            return self(list(numpy.asarray(value)) if value.dtype.kind == "M" else value.tolist())
        return self.otherwise(value)

    @staticmethod
    def key(name: object) -> str:
        return name.isoformat() if isinstance(name, datetime.date) else str(name)
