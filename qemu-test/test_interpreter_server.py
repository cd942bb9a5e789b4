"""The interpreter's server and kernels, run on this machine. test_interpreter.py boots them."""

import base64
import json
import os
import random
import signal
import subprocess

import pytest

from harness.base import DEADLINE_S, MIB, wait_for
from harness.interpreter import AS_THE_AGENT_DOES, SOURCE, Interpreter

PLOT = "import matplotlib.pyplot as plt, pandas as pd, numpy as np\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Interpreter(tmp_path_factory.mktemp("interpreter")) as server:
        yield server


@pytest.fixture
def context(server):
    """Makes contexts that are gone after the test."""
    made = []

    def make(language="python", **fields):
        made.append(server.new_context(language, **fields))
        return made[-1]

    yield make
    for one in made:
        server.ask("DELETE", f"/contexts/{one.id}")


@pytest.fixture
def python(context):
    return context()


def test_a_rehearsal_leaves_no_trace(server):
    subprocess.run(
        [SOURCE / "rehearse"], cwd=server.home, env=server.env, stdin=subprocess.PIPE, check=True
    )
    done = server.run("[name for name in ('pd', 'plt', '__file__') if name in globals()], Out, _")
    assert done.result["text"] == "([], {}, '')"
    assert done.of_type("number_of_executions")[0]["execution_count"] == 1
    assert server.run("import sys; sys.argv + sys.path[:1]").result["json"] == ["", ""]


def test_contexts_keep_their_own_state_until_a_restart(server, context, tmp_path):
    one, two = context(), context(cwd=str(tmp_path))
    one.run("x = 1")
    assert one.run("x + 1").result["text"] == "2"
    assert two.run("x").error["name"] == "NameError"
    assert two.run("!pwd").stdout == f"{tmp_path}\n"
    assert server.ask("POST", f"/contexts/{one.id}/restart")[0] == 200
    assert one.run("x").error["name"] == "NameError"
    assert server.ask("DELETE", f"/contexts/{one.id}")[0] == 200
    listed = [each["id"] for each in json.loads(server.ask("GET", "/contexts")[1])]
    assert two.id in listed and one.id not in listed


def test_output_comes_from_python_c_and_children(python):
    done = python.run(
        "import ctypes, os, sys\n"
        "print('a\u2028é'); ctypes.CDLL(None).puts(b'b'); os.system('echo c >/dev/stdout')\n"
        "sys.stderr.buffer.write(b'\\xff\\xe2\\x82');"
    )
    assert (done.stdout, done.stderr) == ("a\u2028é\nb\nc\n", "\ufffd\ufffd")
    assert not done.of_type("result")


def test_errors_show_only_the_cells_frames(python):
    python.run("def f():\r\n    return 1 / 0")
    error = python.run("f()").error
    assert (error["name"], error["value"]) == ("ZeroDivisionError", "division by zero")
    assert "<cell 1>" in error["traceback"] and "return 1 / 0" in error["traceback"]
    assert "IPython" not in error["traceback"]
    assert python.run("1 +").error["name"] == "SyntaxError"
    assert python.run("input()").error["name"] == "EOFError"
    assert python.run("exit(3)").error["name"] == "SystemExit"
    assert python.run("import asyncio; await asyncio.sleep(0, f.__name__)").result["text"] == "f"


def test_results_are_rich(python):
    table = python.run(PLOT + "pd.DataFrame({'a': [1, None], 2: pd.to_datetime(['2020', None])})")
    assert "<table" in table.result["html"]
    assert table.result["data"] == {"a": [1.0, None], "2": ["2020-01-01T00:00:00", None]}
    values = python.run("{1: np.arange(2), 'b': [np.float32(0.5), float('inf')]}").result
    assert values["json"] == {"1": [0, 1], "b": [0.5, None]}
    assert "json" not in python.run("[object()]").result
    shown = python.run("from PIL import Image; Image.new('RGB', (2, 2)).show()").result
    assert base64.b64decode(shown["png"]).startswith(b"\x89PNG") and not shown["is_main_result"]
    many = python.run("pd.DataFrame(np.zeros((1000, 1000)))")
    assert "html" in many.result and "data" not in many.result
    assert "over 500000 values" in many.stderr


@pytest.mark.parametrize("then", ["", "plt.close()"])
def test_a_saved_figure_is_one_result(python, tmp_path, then):
    done = python.run(
        PLOT + f"plt.figure(dpi=9); plt.axes(); plt.savefig('{tmp_path}/a.png'); {then}"
    )
    (result,) = done.of_type("result")
    assert base64.b64decode(result["png"]).startswith(b"\x89PNG")


def test_charts_come_with_their_data(python):
    figure = python.run(
        PLOT + "_, axes = plt.subplots(1, 7, dpi=20); plt.suptitle('all')\n"
        "axes[0].plot(['a', 'b'], [1, np.nan]); axes[0].axhline(1); axes[0].set_ylabel('v (m/s)')\n"
        "pd.Series([1, 2], pd.date_range('2024-02-28', periods=2)).plot(ax=axes[1])\n"
        "axes[2].scatter([1], [2], label='dots'); axes[2].set_xscale('log')\n"
        "pd.DataFrame({'p': [3, 3], 'q': [1, 2]}, ['x', 'y']).plot.barh(ax=axes[3])\n"
        "axes[4].hist([0, 1, 4], bins=2)\n"
        "axes[5].pie([9, 1], labels=['no', 'yes'], startangle=90)\n"
        "axes[6].boxplot([[1, 2, 3, 4, 99]], tick_labels=['only']);"
    ).result
    assert base64.b64decode(figure["png"]).startswith(b"\x89PNG")
    assert (figure["chart"]["type"], figure["chart"]["title"]) == ("superchart", "all")
    line, dated, dots, bars, histogram, pie, box = figure["chart"]["elements"]
    assert (line["type"], line["x_scale"], line["y_unit"]) == ("line", "categorical", "m/s")
    assert line["elements"] == [{"label": "Line 0", "points": [["a", 1], ["b", None]]}]
    assert dated["elements"][0]["points"][1] == ["2024-02-29T00:00:00+00:00", 2]
    assert (dots["x_scale"], dots["elements"]) == ("log", [{"label": "dots", "points": [[1, 2]]}])
    assert [tuple(bar.values()) for bar in bars["elements"]] == [
        ("x", "p", 3),
        ("y", "p", 3),
        ("x", "q", 1),
        ("y", "q", 2),
    ]
    assert [(bar["label"], bar["value"]) for bar in histogram["elements"]] == [("1", 2), ("3", 1)]
    assert [(one["label"], one["angle"]) for one in pie["elements"]] == [("no", 324), ("yes", 36)]
    assert list(box["elements"][0].values()) == ["only", 1, 2, 3, 4, 4, [99]]


SHOW = {
    "python": "import os; print(os.environ.get('A'), os.environ.get('B', 'none'), os.getcwd())",
    "js": "console.log(process.env.A, process.env.B ?? 'none', process.cwd())",
    "bash": 'printenv A | tr "\\n" " "; echo "${B-none}" "$PWD"',
}


@pytest.mark.parametrize("language", SHOW)
def test_the_sandboxs_variables_and_the_cells_reach_it(server, context, language, tmp_path):
    odd = "it's $(so) é"
    one = context(language)
    server.set_defaults(tmp_path, A="1")
    assert one.run(SHOW[language], A="2", B=odd).stdout == f"2 {odd} {tmp_path}\n"
    assert one.run(SHOW[language]).stdout == f"1 none {tmp_path}\n"
    server.set_defaults(server.home, A=odd)
    assert one.run(SHOW[language]).stdout == f"{odd} none {tmp_path}\n"


@pytest.mark.parametrize(
    "language, endless, show",
    [
        ("python", "x = 7; print(1)\nwhile True: pass", "print(x)"),
        ("js", "let x = 7; console.log(1); for (;;);", "console.log(x)"),
        ("js", "let x = 7; console.log(1); await new Promise(() => {})", "console.log(x)"),
        ("bash", "x=7; f() { while :; do sleep 99; done; }; echo 1; f; x=8", "echo $x"),
    ],
)
def test_a_cell_is_interrupted_when_its_client_leaves(context, language, endless, show):
    one = context(language)
    one.abandon(endless)
    done = one.run(show)
    assert (done.stdout, done.stderr, done.of_type("error")) == ("7\n", "", [])


@pytest.mark.slow
def test_a_cell_that_ignores_the_interrupt_loses_its_kernel(python):
    python.abandon("import signal as s, time; s.signal(2, s.SIG_IGN); print(1); time.sleep(999)")
    done = python.run("'s' in globals()")
    assert done.result["text"] == "False" and "did not stop" in done.stderr


def test_a_restart_ends_the_running_cell(server, python):
    with server.connect() as connection:
        reply = python.start(connection, "print(1); import time; time.sleep(999)")
        server.ask("POST", f"/contexts/{python.id}/restart")
        assert json.loads(reply.readline())["value"] == "the context was restarted"


@pytest.mark.parametrize(
    "language, crash, how",
    [
        ("python", "import os; print(1); os.kill(os.getpid(), 11)", "signal 11"),
        ("js", "console.log(1); process.exit(3)", "status 3"),
        ("bash", "echo 1; exit 3", "status 3"),
    ],
)
def test_a_kernel_that_ends_is_reported_and_replaced(context, language, crash, how):
    one = context(language)
    done = one.run(crash)
    assert (done.stdout, done.error["name"]) == ("1\n", "KernelDied") and how in done.error["value"]
    assert one.run(SHOW[language]).stdout


def test_a_copy_gets_new_random_numbers_unless_it_chose_a_seed(server, python):
    states = "repr((r.getstate(), n.get_state()[1].tolist()))"
    python.run("import random as r, numpy.random as n; was = r.getstate(), n.get_state()[1][1]")
    changed = "r.getstate() != was[0], bool(n.get_state()[1][1] != was[1])"
    assert python.run(changed).result["text"] == "(False, False)"
    server.reseed()
    assert python.run(changed).result["text"] == "(True, True)"
    seeded = python.run(f"r.seed(1); n.seed(1); {states}").result["text"]
    server.reseed()
    assert python.run(states).result["text"] == seeded


def test_javascript_awaits_imports_and_declares_again(server, context, tmp_path):
    (tmp_path / "m.mjs").write_text("export default 1; export const b = 2;")
    (tmp_path / "c.json").write_text("3")
    js = context("javascript", cwd=str(tmp_path))
    js.run("import a, { b as two } from './m.mjs'\nimport * as os from 'os'; const c = 0")
    js.run("export const c = require('./c.json'); function f() { return import('./m.mjs') }")
    assert js.run("[a, two, c, (await f()).b, os.EOL]").result["json"] == [1, 2, 3, 2, "\n"]
    assert js.run("Promise.resolve(2n ** 64n)").result["text"] == "18446744073709551616n"
    error = js.run("null.x").error
    assert error["name"] == "TypeError" and "at cell-5:1" in error["traceback"]
    assert "inspector" not in error["traceback"]
    assert js.run("import {").error["name"] == "SyntaxError"
    late = js.run("setTimeout(() => { throw 'late' }); await new Promise(r => setTimeout(r, 9))")
    assert "late" in late.stderr
    assert len(js.run("console.log('x'.repeat(3e6))").stdout) == 3_000_001
    js.run("const first = Math.random")
    server.reseed()
    assert js.run("[first === Math.random, Math.random() < 1]").result["json"] == [False, True]


def test_bash_keeps_its_state_and_reports_a_status(context):
    bash = context("bash")
    quiet = bash.run("cd /usr\r\nf() { echo \"$PWD!\"; }\r\nPS1='> '\r\ncat; sleep 0 &")
    assert (quiet.stdout, quiet.stderr) == ("", "")
    done = bash.run("f; echo no >&2; (exit 4)")
    assert (done.stdout, done.stderr, done.error["value"]) == ("/usr!\n", "no\n", "4")
    assert bash.run("echo 'open").error["value"] == "2"
    assert bash.run("f").stdout == "/usr!\n"


def test_output_is_cut_at_its_limit(python):
    done = python.run(f"print('x' * {17 * MIB}); 5")
    assert len(done.stdout) == 16 * MIB and f"over {16 * MIB} bytes" in done.stderr
    assert done.result["text"] == "5"


def test_bad_requests_are_refused_by_name(server):
    for body, status, words in [
        (b"{", 400, "not JSON"),
        (b"[" * 100_000, 400, "not JSON"),
        ({}, 400, "code is missing"),
        ({"code": 1}, 400, "code must be a string"),
        ({"code": "", "language": "r"}, 400, "python, javascript, typescript, bash"),
        ({"code": "", "language": "js", "context_id": "a"}, 400, "not both"),
        ({"code": "", "context_id": "a"}, 404, "'a' was not found"),
        ({"code": "", "env_vars": {"A=": ""}}, 400, "not a variable's name"),
        (bytes(16 * MIB + 1), 413, f"over {16 * MIB}"),
    ]:
        got, text = server.ask("POST", "/execute", body)
        assert got == status and words in text
    assert server.ask("POST", "/contexts", {"cwd": "/missing"})[0] == 400
    marked = b"\xef\xbb\xbf" + json.dumps({"code": "\ufeff1", "language": " Python"}).encode()
    assert '"text": "1"' in server.ask("POST", "/execute", marked)[1]


def test_request_may_reach_its_limit(server):
    for past, status in enumerate((200, 413)):
        assert server.ask("POST", "/execute", b'{"code": ""}'.ljust(16 * MIB + past))[0] == status


def test_error_loses_its_middle_past_its_limit(python):
    assert python.run("raise ValueError('x' * 262144)").error["value"] == "x" * 262144
    cut = python.run("raise ValueError('x' * 262145)").error["value"]
    assert "1 characters omitted" in cut and cut.count("x") == 262144


def test_values_of_a_result_may_reach_their_limit(python):
    """It is lowered for this kernel. The list counts as a value itself."""
    lower = (
        "from kiln_interpreter import limits as l; was, l.RESULT_VALUES = l.RESULT_VALUES, 9; was"
    )
    assert python.run(lower).result["text"] == "500000"
    assert python.run("[0] * 8").result["json"] == [0] * 8
    done = python.run("[0] * 9")
    assert "json" not in done.result and "over 9 values" in done.stderr


@pytest.mark.slow
def test_results_are_limited_each_and_together(python):
    """A result's line has some bytes besides its text, and is measured after each read."""
    show = "display({{'text/plain': 'x' * {}}}, raw=True)\n".format
    done = python.run(show(34 * MIB))
    assert not done.of_type("result") and f"over {32 * MIB} bytes" in done.stderr
    done = python.run(show(32 * MIB - 1024) * 2 + show(2048))
    assert len(done.of_type("result")) == 2 and f"over {64 * MIB} bytes" in done.stderr


def test_contexts_are_limited(server, context):
    for _ in range(64 - len(json.loads(server.ask("GET", "/contexts")[1]))):
        context()
    status, text = server.ask("POST", "/contexts", {})
    assert status == 409 and "64 contexts" in text


def test_damaged_requests_and_channel_lines_harm_nothing(server, python):
    seed = int(os.environ.get("KILN_TEST_SEED") or random.getrandbits(32))
    print("seed", seed)
    chance = random.Random(seed)

    def damaged(text):
        data = bytearray(text.encode())
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(data))
            data[at : at + chance.randrange(3)] = chance.randbytes(chance.randrange(2))
        return bytes(data)

    request = json.dumps({"code": "", "context_id": "none such", "env_vars": {"A": "b"}})
    for _ in range(50):
        assert server.ask("POST", "/execute", damaged(request))[0] in (200, 400, 404)
    lines = b"\n".join(damaged('{"type": "error", "name": [1]}') for _ in range(200))
    assert python.run(f"import os; os.write(255, {lines!r}); 1").of_type("result")[0]["text"] == "1"


def run_code(server, code, **options):
    """As the agent does. A run uses its kernel up."""
    (server.home / ".kiln-code.py").write_text(code)
    default = json.loads(server.ask("GET", "/contexts")[1])[0]["id"]
    server.ask("POST", f"/contexts/{default}/restart")
    return subprocess.run(
        [*AS_THE_AGENT_DOES, SOURCE / "run-code", "python3", ".kiln-code.py"],
        cwd=server.home,
        env=server.env | {"A": "run"},
        capture_output=True,
        timeout=DEADLINE_S,
        **{"input": b""} | options,
    )


def test_a_runs_code_behaves_as_a_script(server):
    (server.home / "helper.py").write_text("NAME = 'helper'")
    done = run_code(
        server,
        "import atexit, os, sys, threading, helper\n"
        "left = open('left-open', 'w'); left.write('kept')\n"
        "atexit.register(print, 'last')\n"
        "threading.Timer(0.01, print, ['thread']).start()\n"
        "sys.stderr.buffer.write(sys.stdin.buffer.read())\n"
        "[os.environ['A'], helper.NAME, __name__, 'pandas' in sys.modules]",
        input=b"\xff\0",
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"thread\nlast\n", b"\xff\0")
    assert (server.home / "left-open").read_text() == "kept"
    results = (server.home / "kiln-results").read_bytes()
    assert b'\0json\0["run", "helper", "__main__", true]\0' in results


@pytest.mark.parametrize(
    "code, status, words",
    [
        ("1 / 0", 1, b'File ".kiln-code.py", line 1'),
        ("raise SystemExit(7)", 7, b""),
        ("exit('why')", 1, b"why\n"),
        ("import os; os._exit(5)", 5, b""),
        ("import os; os.kill(os.getpid(), 3)", -3, b""),
        ("list(range(50_000))", 0, b"json is over 131072 bytes"),
    ],
)
def test_a_runs_status_is_its_codes(server, code, status, words):
    done = run_code(server, code)
    assert done.returncode == status and words in done.stderr and bool(words) == bool(done.stderr)


def test_the_server_comes_back(server):
    children = f"/proc/{server.process.pid}/task/{server.process.pid}/children"
    with open(children) as file:
        eldest = int(file.read().split()[0])
    os.kill(eldest, signal.SIGKILL)
    wait_for(server.is_up, "the next server")
    assert server.run("1 + 1").result["text"] == "2"
