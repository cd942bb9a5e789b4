"""IPython's shell, with results and errors as events in place of a terminal."""

import atexit
import os
import subprocess
import sys
import traceback
import warnings
from collections.abc import Callable
from types import TracebackType
from typing import Any

import IPython
import matplotlib
from IPython.core.compilerop import CachingCompiler
from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from matplotlib import font_manager
from traitlets.config import Config

from kiln_interpreter import limits
from kiln_interpreter.python import images, results

CJK_FONTS = {"WenQuanYi Micro Hei"}
MACHINERY = (os.path.dirname(IPython.__file__), os.path.dirname(os.path.dirname(__file__)))


def own_frames(error: BaseException) -> TracebackType | None:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(MACHINERY):
        frames = frames.tb_next
    return frames


def traceback_of(error: BaseException) -> str:
    return "".join(traceback.format_exception(type(error), error, own_frames(error)))


def error_event(error: BaseException) -> dict[str, Any]:
    try:
        value = str(error)
    except Exception:
        value = ""
    name = type(error).__name__
    return {"type": "error", "name": name, "value": value, "traceback": traceback_of(error)}


class Compiler(CachingCompiler):  # type: ignore[misc]
    name = ""

    def get_code_name(self, raw_code: str, transformed_code: str, number: int) -> str:
        return self.name or f"<cell {number}>"


class MainResult(DisplayHook):  # type: ignore[misc]
    def write_output_prompt(self) -> None:
        pass

    def write_format_data(self, format_dict: dict[str, Any], md_dict: object = None) -> None:
        self.shell.send(results.event(format_dict, main=True))

    def finish_displayhook(self) -> None:
        self._is_active = False


class Displays(DisplayPublisher):  # type: ignore[misc]
    def publish(self, data: dict[str, Any], *_: object, **__: object) -> None:
        self.shell.send(results.event(data, main=False))

    def clear_output(self, wait: bool = False) -> None:
        pass


class Shell(InteractiveShell):  # type: ignore[misc]
    send: Callable[[dict[str, Any]], None] = staticmethod(lambda event: None)
    first_names: set[str]

    @classmethod
    def create(cls) -> "Shell":
        config = Config()
        # Its database would bring a thread, which a fork does not copy.
        config.HistoryManager.enabled = False
        config.InteractiveShell.colors = "NoColor"
        config.PlainTextFormatter.max_seq_length = limits.RESULT_VALUES
        shell: Shell = cls.instance(
            config=config,
            compiler_class=Compiler,
            displayhook_class=MainResult,
            display_pub_class=Displays,
        )
        atexit.unregister(shell.atexit_operations)
        warnings.filterwarnings("ignore", "To exit: use")
        shell.enable_matplotlib("inline")
        fonts = set(font_manager.get_font_names())
        # Each is tried in turn for a glyph.
        matplotlib.rcParams["font.family"] = ["sans-serif", *CJK_FONTS & fonts]
        images.watch(shell)
        shell.first_names = set(shell.user_ns)
        return shell

    def run(self, code: str, count: int, name: str = "") -> BaseException | None:
        """Returns what the cell raised."""
        self.shown: list[BaseException] = []
        self.execution_count = count
        self.compile.name = name
        outcome = self.run_cell(code, store_history=True)
        error: BaseException | None = outcome.error_before_exec or outcome.error_in_exec
        # Those of a _repr_html_(), say, or of drawing a figure.
        for other in self.shown:
            if other is not error:
                sys.stderr.write(traceback_of(other))
        self.shown.clear()
        return error

    def forget(self) -> None:
        """Drops the cells' names, inputs and results. Far quicker than reset()."""
        self.displayhook.flush()
        self.history_manager.reset(new_session=False)
        for name in self.user_ns.keys() - self.first_names:
            del self.user_ns[name]
        vars(sys).update(last_type=None, last_value=None, last_traceback=None)

    def init_user_ns(self) -> None:
        super().init_user_ns()
        self.user_ns.update(exit=sys.exit, quit=sys.exit)

    def init_display_formatter(self) -> None:
        self.display_formatter = results.Formatter(parent=self)
        self.configurables.append(self.display_formatter)

    def init_virtualenv(self) -> None:
        pass

    def enable_gui(self, gui: str | None = None) -> None:
        pass

    def system(self, cmd: str) -> None:
        """For `!command`. It writes to the kernel's own output, and has no terminal."""
        command = self.var_expand(cmd, depth=1)
        self.user_ns["_exit_code"] = subprocess.call(command, shell=True, executable="/bin/bash")

    def showtraceback(self, exc_tuple: Any = None, *_: object, **__: object) -> None:
        if (error := (exc_tuple or sys.exc_info())[1]) is not None:
            self.shown.append(error)

    def showsyntaxerror(self, *_: object, **__: object) -> None:
        self.showtraceback()

    def showindentationerror(self) -> None:
        self.showtraceback()
