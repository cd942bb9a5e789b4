"""Makes a script of a page's examples, with what the page takes for granted around them."""

import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from harness.manual import ROOT, Page
from harness.node import BUILD

# These would build, stop the shared node, or wait for Ctrl-C. That node has the options which a
# page restarts it for.
LEFT_OUT = re.compile(r"make (run|test)|kiln (console|forward .*|dev down( && .*)?)")
# The script goes on after a failure, so that one run shows them all.
PRELUDE = """\
set -Eo pipefail
trap 'echo "status $? from: $BASH_COMMAND" >>"$FAULTS"' ERR
expect() {
    local said outcome=prints
    said=$(trap - ERR; set +v; eval "$3" 2>&1) || outcome=fails
    echo "$said"
    [[ $outcome == "$1" && $said == *"$2"* ]] || echo "$3: $outcome: $said" >>"$FAULTS"
}
set -v
"""


@dataclass(frozen=True)
class Setting:
    """What one page's examples need. They run in one shell, in an empty directory."""

    before: str = ""
    after: str = ""
    # The names under which its Python blocks are saved, in order; and its first block of YAML.
    programs: tuple[str, ...] = ()
    yaml: str = ""
    # Text of the page, such as a placeholder, and what is run in its place.
    instead: dict[str, str] = field(default_factory=dict)
    # Mock HTTPS servers, and how many requests each must get.
    hosts: dict[str, int] = field(default_factory=dict)
    # A pattern that the output must hold.
    says: str = ""


def script_of(pages: list[Page], setting: Setting, directory: Path) -> str:
    """Also saves the pages' programs and YAML in the directory."""
    programs = [block for page in pages for block in page.examples("python")]
    for name, program in zip(setting.programs, programs, strict=True):
        (directory / name).write_text(program)
    if setting.yaml:
        (directory / setting.yaml).write_text(pages[0].blocks("yaml")[0])

    text = "".join(block for page in pages for block in page.examples("sh"))
    for old, new in setting.instead.items():
        assert old in text, f"{pages[0].path} no longer has {old!r}"
        text = text.replace(old, new)
    lines = []
    for line in text.splitlines():
        command, _, comment = (part.strip() for part in line.partition(" # "))
        if claim := re.fullmatch(r"(prints|fails):? (.*)", comment):
            lines.append(shlex.join(["expect", *claim.groups(), command]))
        elif not LEFT_OUT.fullmatch(command):
            lines.append(line)
    return "\n".join([PRELUDE, setting.before, *lines, setting.after, ""])


ENV = 'eval "$(kiln dev env)"\n'
API = ENV + 'api() { curl -sS --cacert "$KILN_CA" --cert "$KILN_CERT" --key "$KILN_KEY" "$@"; }\n'
SANDBOX = "ID=$(kiln create --timeout 1h)\n"
TINY_SANDBOX = "ID=$(kiln create -t tiny --timeout 1h)\n"
# An operator's directory, with the dev node's CA.
PKI = ENV + 'export KILN_PKI=$PWD; cp "$KILN_CA" "${KILN_CA%.pem}.key" .; kiln pki init\n'
SECRET = 'echo "$GITHUB_TOKEN" | kiln secret set GITHUB_TOKEN --host api.github.com\n'
POLICY = "echo 'templates: [base]' >agent.yaml\n"
# The README's program, which prints 42.
AGENT = f"printf %s {shlex.quote(Page(ROOT / 'README.md').examples('python')[0])} >agent.py\n"

# These two are followed together, as a new user does.
FIRST_PAGES = ("README.md", "docs/tour.md")
FIRST_SETTING = Setting(programs=("agent.py",), after="kiln secret rm TOKEN")

SETTINGS = {
    "docs/api.md": Setting(
        before="echo hello >note; tar -cf app.tar note",
        after="""
            while state=$(api "$KILN_URL/v1/builds/$id" | jq -r .state) &&
                [[ $state != ready && $state != failed ]]; do sleep 1; done
            expect prints hello 'kiln run -t app -- cat /srv/note'""",
        says=r'"stdout": ?"2\\n"',
    ),
    "docs/audit.md": Setting(
        before=TINY_SANDBOX + "echo 'all:; @echo built' >Makefile",
        instead={" --follow": "", "logs ID": 'logs "$ID"'},
        says="^task fix-42$",
    ),
    "docs/cli.md": Setting(
        before=TINY_SANDBOX
        + r"""
            kiln checkpoint "$ID" --name clean
            kiln volume create state --size 128M
            mkdir src
            echo 'cd "$(dirname "$0")"; mkdir out; echo fine | tee report.txt >out/a' >src/check.sh
            printf 'all:; touch built\ntest:; test -d src\nformat:; echo tidy >style\n' >Makefile
        """,
        instead={
            'pause "$id" && kiln export "$id"': 'pause "$ID" && kiln export "$ID"',
            "KILN_URL=https://other:8443 kiln import": "kiln import --new-id --name moved",
        },
        after="grep fine report.txt; grep fine out/a; grep tidy style; test -s notes/log",
    ),
    "docs/commands.md": Setting(
        before=API + SANDBOX, after="wait $!", says=r'^\{.*"signal": ?15\b'
    ),
    "docs/contributing.md": Setting(),
    "docs/e2b.md": Setting(
        before="mkdir site; echo hello >site/index.html",
        programs=("agent.py", "build_site.py"),
        after="""
            kiln tunnel -- python build_site.py
            expect prints hello 'kiln run -t site -- curl -s localhost:8000'""",
        says="^42$",
    ),
    "docs/files.md": Setting(
        before=ENV + TINY_SANDBOX + "id=$ID; echo a,b >data.csv", after="cmp data.csv copy.csv"
    ),
    "docs/identity.md": Setting(
        before=PKI + 'as_ci() { KILN_CERT=ci.pem KILN_KEY=ci.key kiln "$@"; }',
        instead={"kiln pki revoke": "as_ci ls; kiln pki revoke"},
        after="expect fails revoked 'as_ci ls'",
    ),
    # The other system has kiln's own compiler and libraries, where mbedtls is one archive.
    "docs/installing.md": Setting(
        before=f"""
            ln -s {shlex.quote(str(ROOT))}/{{cli,image,lib}} .
            ln -s {shlex.quote(str(BUILD))}/deps/{{musl,libs-musl}} .
            export CC=musl/bin/cc CFLAGS=-O0
            export CLIENT_LIBS='-static -lmbedtls -ljansson -lyaml -luv -lllhttp -lutf8proc'""",
        instead={"/usr/local": "libs-musl"},
        after="expect prints Linux 'build/client/kiln run -t tiny -- uname'",
        says="^2$",
    ),
    "docs/keys.md": Setting(
        before=POLICY + AGENT,
        instead={
            "key_0123456789abcdef": """"$(kiln key ls --json |
                jq -r '.. | objects | select(.name == "reviewer") | .id')\""""
        },
        says="^42$",
    ),
    "docs/labels.md": Setting(
        yaml="agent.yaml",
        before="""
            kiln volume create customers --size 128M
            echo hello >mail.txt
            (
                eval "$(kiln dev env --role approver)"
                while sleep 1; do
                    for each in $(kiln approvals -q); do
                        echo "$each" >>approved
                        kiln approve "$each"
                    done
                done
            ) &""",
        # The guest does not know the mock's CA.
        instead={"curl https": "curl -k https"},
        hosts={"api.partner.test": 2},
        after="kill $!; test -s approved",
    ),
    "docs/mcp.md": Setting(
        before=SECRET
        + POLICY
        + """
            mkdir app; echo hello >app/note
            jq -c '.jsonrpc = "2.0"' >calls <<<'
                {"id": 1, "method": "initialize", "params": {"protocolVersion": "2025-11-25"}}
                {"id": 2, "method": "tools/call", "params": {"name": "run_command",
                    "arguments": {"command": "cp note copy && tr a-z A-Z <copy"}}}'""",
        instead={"~/app": "app", "agent.yaml": "agent.yaml <calls"},
        after="kiln secret rm GITHUB_TOKEN",
        says="HELLO",
    ),
    "docs/metrics.md": Setting(before=PKI, says="^kiln_pool_busy_bytes"),
    "docs/operating.md": Setting(
        before="mkdir backups; kiln volume create notes --size 128M",
        instead={
            "kiln node restore": "kiln volume rm notes; kiln node restore",
            "--tenant acme": "--tenant dev",
        },
        after="test -s cidata.iso; expect prints notes 'kiln volume ls -q'",
    ),
    # An archive has the whole root.
    "docs/pausing.md": Setting(
        instead={"kiln create": "kiln create -t tiny"}, after="test -s agent.kiln"
    ),
    "docs/plans.md": Setting(
        yaml="plan.yaml", before=SECRET, after="[[ $key == e2b_* ]]; kiln secret rm GITHUB_TOKEN"
    ),
    "docs/policy.md": Setting(
        yaml="agent.yaml",
        # The verdict is ask; and git runs, and finds no repository.
        instead={
            "git push origin": "git push origin || test $? = 4",
            "git status": "git status || test $? = 128",
        },
        after="kiln policy rm --tenant acme",
        says=r"^ask: tenant acme(.*\n)*fatal: not a git repository",
    ),
    "docs/ports.md": Setting(before=API + SANDBOX, says="Directory listing"),
    "docs/sandboxes.md": Setting(before=ENV, says=r'"stdout": ?"Linux'),
    "docs/secrets.md": Setting(
        before='echo "$GITHUB_TOKEN" >token.txt',
        programs=("fill.py",),
        hosts={"api.github.com": 1},
        after="kiln tunnel -- python fill.py; kiln secret rm GITHUB_TOKEN openai",
    ),
    "docs/subagents.md": Setting(says=r'"exit_code": ?0'),
    "docs/templates.md": Setting(
        before=r"""
            echo 'check:; @echo checked' >Makefile
            printf 'FROM base\nCOPY Makefile /srv/\nWORKDIR /srv\n' >Dockerfile
            kiln template build app:v1
            echo 'ENV STAGE=2' >>Dockerfile""",
        says="^checked$",
    ),
    "docs/tenants.md": Setting(after="kiln policy rm --tenant acme"),
    "docs/tunnel.md": Setting(before=AGENT, instead={"npm start": "python agent.py"}, says="^42$"),
    "docs/updates.md": Setting(
        before=TINY_SANDBOX,
        instead={
            "kiln node drain --end": 'kiln ls --state paused | grep "$ID"; kiln node drain --end'
        },
        after='kiln exec "$ID" -- true; kiln run -t tiny -- true',
    ),
    "docs/volumes.md": Setting(before=ENV, says=r'"path": ?"log"'),
}
