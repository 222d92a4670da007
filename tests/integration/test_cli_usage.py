"""What the command does with no daemon: help, mistakes, and its reference page."""

import re
import stat

import pytest

from support.machine import REPOSITORY

REFERENCE = (REPOSITORY / "docs/commands.md").read_text()
SECTIONS = dict(re.findall(r"^## ([^\n]+)\n(.*?)(?=^## |\Z)", REFERENCE, re.M | re.S))


def options_in_help(text):
    return {line.strip() for line in re.findall(r"^  (--\S+ ?\S*)", text, re.M)}


def options_in_reference(section):
    rows = re.findall(r"^\| `(--[^`]+)` \|", SECTIONS[section], re.M)
    return {row.replace("\\|", "|") for row in rows}


def commands_in_help(sandbox):
    return re.findall(r"^  ([a-z0-9-]+)  +[A-Z]", sandbox.run("--help").stdout, re.M)


def test_the_reference_has_every_command_and_option_as_help_spells_them(sandbox):
    commands = commands_in_help(sandbox)
    assert list(SECTIONS) == ["Every command", *commands]
    for command in commands:
        text = sandbox.run(command, "--help").stdout
        usage = text.splitlines()[0].removeprefix("Usage: ").replace(" [OPTION]...", "")
        assert SECTIONS[command].startswith(f"\n`{usage}`\n")
        sections = ["Every command", command, *(["add"] if command == "pin" else [])]
        documented = set().union(*map(options_in_reference, sections))
        assert options_in_help(text) == documented - ({"--output"} if command == "pin" else set())
        assert max(map(len, text.splitlines())) <= 80
        assert f"[{command}](#{command})" in REFERENCE


def test_with_no_command_it_prints_help_as_an_error(sandbox):
    result = sandbox.run(expect=2)
    assert (result.stdout, result.stderr) == ("", sandbox.run("--help").stdout)
    assert re.fullmatch(r"shardstage \d+\.\d+\.\d+\n", sandbox.run("--version").stdout)


def test_each_mistake_exits_2_and_is_named_before_any_daemon_is_asked(sandbox):
    (sandbox.root / "empty.conf").write_text(f"[cluster]\nrun_dir = {sandbox.root}\n")
    (sandbox.root / "binary").write_bytes(b"s3://b/a\0")
    sandbox.env["SHARDSTAGE_CONFIG"] = sandbox.root / "empty.conf"
    mistakes = {
        "pni x": "shardstage pin",
        "pin x --nowait": "--no-wait",
        "pin Upper": "Upper",
        "show ../nodes": "../nodes",
        "show x@0": "x@0",
        "pin x --for soon": "--for",
        "pin x --for 0s": "--for",
        "pin x --layout whole": "needs a SOURCE",
        "add x s3://b/0.tar s3://b/1.tar": "quotes",
        "add x@2 s3://b/": "one version",
        "add x s3://b/ --copies 0": "--copies",
        "add x s3://b/ --stripe-size big": "--stripe-size",
        "add x s3://b/ --group g --public": "exclude each other",
        "add x @binary": "or binary",
        "set x": "no setting",
        "wait x --timeout -1s": "--timeout",
        "run x true": "needs --",
        "shards x --rank 1": "--world",
        "shards x --rank 4 --world 4": "--rank",
        "shards x --even up": "drop or pad",
        "shards x --hosts gpu[1-": "--hosts",
        "node empty n1": "drain, resume or remove",
        "node drain ../status": "not a node's name",
    }
    for line, hint in mistakes.items():
        result = sandbox.run(*line.split(), expect=2)
        assert result.stdout == ""
        assert hint in result.stderr, line
        assert len(result.stderr.splitlines()) <= 2, line


@pytest.mark.parametrize("line", ["ls", "pin x s3://b/", "run x -- true", "status"])
def test_with_the_daemons_down_it_exits_7_and_says_how_to_start_them(sandbox, line):
    config = sandbox.root / "shardstage.conf"
    config.write_text(f"[cluster]\nrun_dir = {sandbox.root}\n")
    assert "shardstage up" in sandbox.run("--config", config, *line.split(), expect=7).stderr


def test_a_bad_configuration_line_is_named_with_a_suggestion(sandbox):
    config = sandbox.root / "shardstage.conf"
    config.write_text("[view]\nmuont = /mnt\n")
    message = sandbox.run("ls", "--config", config, expect=2).stderr
    assert f"{config}:2" in message and "mount" in message


def test_an_error_never_echoes_a_control_character(sandbox):
    odd = "a\x1b[2J\x9b\udcff"
    for words in ([odd], ["show", odd], ["ls", f"--{odd}"], ["ls", "--config", odd]):
        message = sandbox.run(*words, expect=2).stderr
        assert message.isascii() and "\x1b" not in message and "a\\x1b[2J" in message


def test_a_result_that_cannot_be_written_is_a_failure(sandbox):
    with open("/dev/full", "w") as full:
        assert "cannot write" in sandbox.run("--help", stdout=full, expect=1).stderr


def test_keygen_writes_a_private_key_and_never_replaces_one(sandbox):
    first, second = sandbox.root / "first.key", sandbox.root / "second.key"
    config = sandbox.root / "shardstage.conf"
    config.write_text(f"[cluster]\nkey_file = {second}\n")

    printed = sandbox.run("keygen", first)
    assert sandbox.json("keygen", "--config", config) == {"key_file": str(second)}

    key = first.read_text()
    assert key != second.read_text()
    assert key.strip() not in printed.stdout + printed.stderr
    assert stat.S_IMODE(first.stat().st_mode) == 0o600
    sandbox.run("keygen", first, expect=2)
    assert first.read_text() == key
