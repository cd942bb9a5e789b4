"""Help, the man page, and guesses at typos. Nothing boots."""

import re

import pytest

GROUPS = {
    "dev": "up down logs env",
    "pki": "init issue renew revoke list",
    "config": "check show apply set-ca",
    "node": "logs selftest support-bundle reboot poweroff",
}
COMMANDS = ["run", "status", "enroll"]
COMMANDS += [f"{group} {verb}" for group, verbs in GROUPS.items() for verb in verbs.split()]


@pytest.fixture
def kiln(lab):
    def kiln(*words, status=0):
        done = lab.cli(*words)
        assert done.returncode == status, done.stderr + done.stdout
        return done.stdout + done.stderr

    return kiln


@pytest.mark.parametrize("command", ["", *GROUPS, *COMMANDS])
def test_help_goes_to_standard_output(lab, command):
    done = lab.cli(*command.split(), "--help")
    assert (done.returncode, done.stderr) == (0, "")
    assert f"Usage: kiln {command if command in COMMANDS else 'COMMAND'}" in done.stdout


@pytest.mark.parametrize("command", ["", *GROUPS, *COMMANDS])
def test_unknown_word_is_named_on_standard_error(lab, command):
    done = lab.cli(*command.split(), "--nonesuch")
    assert done.returncode != 0 and done.stdout == ""
    assert "--nonesuch" in done.stderr


def names_of(kiln):
    return [line[2:22].strip() for line in kiln("--help").splitlines() if line.startswith("  ")]


def test_each_command_has_an_example_whose_options_it_knows(kiln):
    manual = kiln("man")
    for name in names_of(kiln):
        text = kiln("help", *name.split())
        examples = re.findall(rf"^  (?!-).*?kiln {name}\b(.*)", text, re.MULTILINE)
        assert examples, name
        known = {*kiln("completion", "--of", "--", *name.split(), "--").split()}
        for example in examples:
            used = re.findall(r" (--[\w-]+)", re.split(r" -- | \| |`|\)|\$\(", example)[0])
            assert {*used} <= known | {"--task", "--fleet", "--node", "--profile"}, (name, example)
        assert f".SS kiln {name}\n" in manual


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("craete", "`kiln create`"),
        ("Status", "`kiln status`"),
        ("ps", "`kiln ls`"),
        ("volum ls", "`kiln volume`"),
        ("volume list", "`kiln volume ls`"),
        ("node rebot", "`kiln node reboot`"),
        ("create --templat=x --timout=5", "--timeout"),
        ("ls --profle a", "--profile"),
    ],
)
def test_a_typo_gets_a_guess(kiln, typed, meant):
    assert f"did you mean {meant}?" in kiln(*typed.split(), status=2)


def test_a_word_like_none_gets_the_list(kiln):
    said = kiln("xyzzy", status=2)
    assert "did you mean" not in said and "Usage:" in said
