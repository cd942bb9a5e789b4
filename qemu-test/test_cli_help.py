"""Help, the man page, and guesses at typos. Nothing boots."""

import re

import pytest


@pytest.fixture
def kiln(lab):
    def kiln(*words, status=0):
        done = lab.cli(*words)
        assert done.returncode == status, done.stderr + done.stdout
        return done.stdout + done.stderr

    return kiln


@pytest.fixture
def commands(kiln):
    names = [line[2:22].strip() for line in kiln("--help").splitlines() if line.startswith("  ")]
    assert {"run", "dev up", "node support-bundle", "man"} <= set(names)
    return names


@pytest.fixture
def groups(commands):
    """The first words that are no command by themselves, and the lack of any."""
    return ["", *sorted({name.split()[0] for name in commands} - set(commands))]


def test_help_goes_to_standard_output(lab, commands, groups):
    for name in commands + groups:
        done = lab.cli(*name.split(), "--help")
        assert (done.returncode, done.stderr) == (0, ""), name
        assert f"Usage: kiln {name if name in commands else 'COMMAND'}" in done.stdout, name


def test_unknown_word_is_named_on_standard_error(lab, commands, groups):
    for name in commands + groups:
        done = lab.cli(*name.split(), "--nonesuch")
        assert done.returncode != 0 and done.stdout == "", name
        assert "--nonesuch" in done.stderr, name


def test_each_command_has_an_example_whose_options_it_knows(kiln, commands):
    manual = kiln("man")
    for name in commands:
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
        ("--profile a craete", "`kiln create`"),
    ],
)
def test_a_typo_gets_a_guess(kiln, typed, meant):
    assert f"did you mean {meant}?" in kiln(*typed.split(), status=2)


def test_a_word_like_none_gets_the_list(kiln):
    said = kiln("xyzzy", status=2)
    assert "did you mean" not in said and "Usage:" in said


@pytest.mark.parametrize("typed", ["ls", "volume ls", "run -- true", "checkpoint abcd"])
def test_the_common_options_may_come_before_the_command(kiln, typed):
    status = 125 if typed.startswith("run") else 1
    said = kiln("--task=t", "--profile", "absent", *typed.split(), status=status)
    assert 'no profile "absent"' in said


def test_the_release_is_told_for_either_word(kiln):
    assert re.fullmatch(r"kiln \d\S+\n", kiln("version"))
    assert kiln("--version") == kiln("version")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("--profile d", "dev"),
        ("--profile dev sta", "status"),
        ("--profile=dev volume cr", "create"),
        ("--task t create --timeo", "--timeout"),
    ],
)
def test_completion_sees_past_options_before_the_command(kiln, typed, offered):
    assert kiln("completion", "--of", "--", *typed.split()).split() == [offered]
