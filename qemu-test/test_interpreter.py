"""The template code-interpreter-v1, with E2B's SDKs from PyPI and npm, and with runs."""

import base64
import io
import json
import time

import pytest
from e2b import TimeoutException
from e2b_code_interpreter import Sandbox
from PIL import Image

from harness.base import BOOT_DEADLINE_S, DEADLINE_S
from harness.interpreter import TEMPLATE
from harness.model import model
from harness.node import Node
from harness.sandbox import call
from harness.sdk import LIFE_S, fetch, pointed_at, run_javascript
from harness.templates import FOR_ADDING, add_template

pytestmark = pytest.mark.slow

SALES = (
    "\ufeffmonth,region,revenue\r\n"
    "2025-01,North,120\r\n2025-01,東京,80\r\n2025-02,North,150\r\n2025-02,東京,95\r\n"
    "2025-03,North,170\r\n2025-03,東京,\r\n2025-04,North,160\r\n2025-04,東京,140\r\n"
)
RANDOM = (
    "import random, ssl, numpy; [random.random(), numpy.random.rand(), ssl.RAND_bytes(8).hex()]"
)


@pytest.fixture(scope="module")
def node(lab):
    with Node(lab, FOR_ADDING, memory="6G") as node:
        add_template(node, TEMPLATE)
        yield node


@pytest.fixture(scope="module", autouse=True)
def tunnel(node):
    with pointed_at(node) as tunnel:
        yield tunnel


@pytest.fixture(scope="module")
def sandbox(tunnel):
    with Sandbox.create(timeout=LIFE_S, envs={"WHOSE": "sandbox"}) as sandbox:
        yield sandbox


def run(sandbox, code, **options):
    done = sandbox.run_code(code, timeout=BOOT_DEADLINE_S, **options)
    assert not done.error, done.error.traceback
    return done


def test_a_csv_is_analysed_over_several_cells_and_drawn(sandbox, tmp_path):
    sandbox.files.write("sales.csv", SALES)
    first = run(sandbox, "import pandas as pd\nsales = pd.read_csv('sales.csv')\nprint(len(sales))")
    assert (first.logs.stdout, first.execution_count) == (["8\n"], 1)
    table = run(sandbox, "by = sales.pivot(index='month', columns='region', values='revenue'); by")
    assert table.results[0].data["東京"] == [80, 95, None, 140]
    assert "<th>North</th>" in table.results[0].html
    assert run(sandbox, "by.sum().to_dict()").results[0].json == {"North": 600, "東京": 315}

    drawn = run(sandbox, "by.plot.bar(title='Revenue', ylabel='revenue (k€)', rot=0);")
    (figure,) = drawn.results
    assert drawn.logs.stderr == []
    assert (figure.chart.type, figure.chart.y_unit) == ("bar", "k€")
    bar = figure.chart.elements[1]
    assert (bar.label, bar.group, bar.value) == ("2025-02", "North", 150)
    png = base64.b64decode(figure.png)
    (tmp_path / "chart.png").write_bytes(png)
    colours = {
        colour for _, colour in Image.open(io.BytesIO(png)).convert("RGB").getcolors(1 << 16)
    }
    assert {(0x1F, 0x77, 0xB4), (0xFF, 0x7F, 0x0E)} <= colours


def test_the_further_libraries_work(sandbox):
    done = run(
        sandbox,
        "import pandas as pd, scipy.stats, seaborn, sklearn.linear_model as models\n"
        "pd.DataFrame({'x': [1, 2, 3], 'y': [2, 4, 6]}).to_excel('line.xlsx')\n"
        "line = pd.read_excel('line.xlsx'); seaborn.boxplot(line, y='y')\n"
        "round(models.LinearRegression().fit(line[['x']], line.y).coef_[0].item(), 6)",
    )
    assert done.text == "2.0"
    assert done.results[1].chart.elements[0].median == 4


def test_each_language_has_the_sandboxs_account_directory_and_variables(sandbox):
    for language, code in {
        "python": "!echo $WHOSE $A $(whoami) $PWD >/dev/stdout",
        "bash": "echo $WHOSE $A $(whoami) $PWD",
        "ts": "import { userInfo } from 'os'; const e: Record<string, any> = process.env\n"
        "console.log(e.WHOSE, e.A, userInfo().username, process.cwd())",
    }.items():
        done = run(sandbox, code, language=language, envs={"A": "cell"})
        assert "".join(done.logs.stdout) == "sandbox cell user /home/user\n"


def test_contexts_need_the_traffic_token(sandbox, tunnel):
    context = sandbox.create_code_context(cwd="/root")
    assert run(sandbox, "!whoami; pwd", context=context).logs.stdout[0].startswith("root\n")
    sandbox.restart_code_context(context)
    assert context.id in [each.id for each in sandbox.list_code_contexts()]
    sandbox.remove_code_context(context)
    headers = {"E2b-Sandbox-Id": sandbox.sandbox_id, "E2b-Sandbox-Port": "49999"}
    assert fetch(f"{tunnel.url}/contexts", headers)[0] == 403
    headers["E2B-Traffic-Access-Token"] = sandbox.traffic_access_token
    assert fetch(f"{tunnel.url}/contexts", headers)[0] == 200


def test_output_streams_and_a_timeout_interrupts(sandbox):
    heard = []
    with pytest.raises(TimeoutException):
        code = "import time; kept = 1; print('going'); time.sleep(999)"
        sandbox.run_code(code, timeout=10, on_stdout=heard.append)
    assert [message.line for message in heard] == ["going\n"]
    assert run(sandbox, "kept").text == "1"


def test_a_kernel_that_runs_out_of_memory_is_replaced(sandbox):
    context = sandbox.create_code_context()
    run(sandbox, "kept = 2")
    code = "hoard = []\nwhile True: hoard.append(b'x' * (64 << 20))"
    error = sandbox.run_code(code, context=context, timeout=BOOT_DEADLINE_S).error
    assert error.name == "KernelDied" and "memory" in error.value
    assert run(sandbox, "1 + 1", context=context).text == "2"
    assert run(sandbox, "kept").text == "2"


def test_what_pip_installs_is_found_and_replaces_what_was_imported(sandbox):
    folder = run(sandbox, "import site; site.getusersitepackages()").text
    sandbox.files.write(f"{folder}/fresh.py", "NAME = 'fresh'")
    assert run(sandbox, "import fresh; fresh.NAME").text == "fresh"
    context = sandbox.create_code_context()
    sandbox.commands.run(f"cp -r /usr/lib/python3/dist-packages/cycler {folder}")
    assert run(sandbox, "import cycler; cycler.__file__", context=context).text.startswith(folder)
    sandbox.commands.run(f"rm -r {folder}/cycler")


def test_clones_and_forks_have_random_numbers_of_their_own():
    def numbers(sandbox):
        javascript = run(sandbox, "Math.random()", language="js").text
        return [*run(sandbox, RANDOM).results[0].json, javascript]

    with Sandbox.create(timeout=LIFE_S) as clone:
        drawn = numbers(clone)
    with Sandbox.create(timeout=LIFE_S) as parent:
        drawn += numbers(parent)
        run(parent, "inherited = 5")
        (fork,) = parent.fork(request_timeout=DEADLINE_S)
        with fork:
            drawn += numbers(parent) + numbers(fork)
            done = run(
                fork, "import os, platform as p; inherited, os.getenv('E2B_SANDBOX_ID'), p.node()"
            )
            assert done.text == repr((5, fork.sandbox_id, fork.sandbox_id))
    assert len(set(drawn)) == 16


def test_an_idle_interpreter_does_not_wake(sandbox):
    run(sandbox, "1")
    script = (
        "for p in $(pgrep -f '[k]iln_interpreter$'); do grep ctxt_switches /proc/$p/status; done"
    )
    # The server has yet to see the client's connection close.
    time.sleep(2)
    before = sandbox.commands.run(script).stdout
    time.sleep(3)
    assert before.count("\n") >= 6 and sandbox.commands.run(script).stdout == before


def test_the_javascript_sdk(node):
    run_javascript(node, "interpreter.test.js", BOOT_DEADLINE_S)


def test_a_runs_code_is_warm_and_has_results(client):
    result = client.run(
        template=TEMPLATE,
        language="python",
        code="import os, sys; print('pandas' in sys.modules, input(), os.environ['A'])\n"
        "import pandas; out = open('out', 'w'); out.write('done')\n"
        "pandas.read_csv('in.csv')",
        stdin="typed\n",
        env={"A": "1"},
        cwd="/tmp/work",
        files={"in.csv": "a\n1\n"},
        collect=["out"],
    )
    assert (result["exit_code"], result["stdout"], result["stderr"]) == (0, "True typed 1\n", "")
    assert (result["files"], result["collect_errors"]) == ({"out": "done"}, [])
    (table,) = result["results"]
    assert table["is_main_result"] and table["data"] == {"a": [1]} and "<table" in table["html"]


def test_a_run_ends_as_any_other(client):
    def python(code, **fields):
        return client.run(template=TEMPLATE, language="python", code=code, **fields)

    failed = python("import os; print(os.getuid()); 1 / 0", user="nobody", cwd="/tmp")
    assert (failed["exit_code"], failed["stdout"], failed["results"]) == (1, "65534\n", [])
    assert failed["stderr"].endswith("ZeroDivisionError: division by zero\n")
    assert python("import os; os.abort()")["signal"] == 6
    late = python("import time; print('so far'); time.sleep(999)", timeout_ms=10_000)
    assert (late["timed_out"], late["stdout"]) == (True, "so far\n")


def test_kiln_run_saves_the_results(lab, node, tmp_path):
    code, out = tmp_path / "plot.py", tmp_path / "out"
    code.write_bytes(b"\xef\xbb\xbfimport matplotlib.pyplot as p\r\np.plot([0.1, 2]); exit(3)\r\n")
    words = ("run", "-t", TEMPLATE, "--code", code, "--results", out)
    done = lab.cli(*words, env=node.variables())
    assert (done.returncode, done.stderr) == (3, "")
    assert Image.open(out / "1.png").width > 100
    chart = json.loads((out / "1.chart.json").read_text())
    assert chart["elements"][0]["points"] == [[0, 0.1], [1, 2]]


def test_cells_obey_rules_and_a_confined_command_finds_no_interpreter(node):
    health = ["curl", "-fsS", "--noproxy", "*", "http://127.0.0.1:49999/health"]
    with Sandbox.create(timeout=LIFE_S) as sandbox, node.client() as client:
        path = f"/v1/sandboxes/{sandbox.sandbox_id}"
        rules = {"commands": {"code": "allow", "allow": ["curl **"]}}
        call(client, "PUT", f"{path}/policy", rules).ok()
        assert sandbox.run_code("1 + 1").text == "2"
        assert call(client, "POST", f"{path}/exec", {"argv": health}).ok()["exit_code"] == 0

        call(client, "PUT", f"{path}/policy", {"preset": "strict"})
        with pytest.raises(Exception, match="cannot confine the interpreter's cells"):
            sandbox.run_code("1 + 1")
        assert call(client, "POST", f"{path}/exec", {"argv": health}).ok()["exit_code"] != 0
        code = {"code": "open('/srv/a', 'w')", "language": "python", "user": "root", "cwd": "/tmp"}
        assert "PermissionError" in call(client, "POST", f"{path}/exec", code).ok()["stderr"]


def test_a_model_keeps_its_variables_and_is_shown_its_figures(node):
    with model(node, node.identity, "-t", TEMPLATE) as m:
        python = {"language": "python", "timeout_s": BOOT_DEADLINE_S}
        assert m.does("run_code", code="n = 41", **python) == "[no output]"
        assert m.does("run_code", code="n + 1", **python) == "42\n"
        assert "ZeroDivisionError" in m.fails("run_code", code="1 / 0", **python)
        plot = "import matplotlib.pyplot as plt; plt.plot([1, n]);"
        (figure,) = m.tries("run_code", code=plot, **python).images
        assert Image.open(io.BytesIO(base64.b64decode(figure.data))).format == "PNG"
