"""The man page, and completion in each shell."""

import contextlib
import os
import pty
import re
import subprocess

import pytest
from installed import ENVIRONMENT, run

# What is typed, and what the line is after a tab.
CASES = {
    "tr": "train",
    "help pre": "help predict",
    "train mod": "train model.onnx",
    "train model.onnx --lora-t": "train model.onnx --lora-targets",
    "train model.onnx --lo=1 --loss cr": "train model.onnx --lo=1 --loss cross-entropy",
    "train model.onnx --loss=ms": "train model.onnx --loss=mse",
    "train model.onnx --data rows.c": "train model.onnx --data rows.csv",
    "train model.onnx --data=rows.c": "train model.onnx --data=rows.csv",
    "train model.onnx --checkpoint ro": "train model.onnx --checkpoint room/",
    "train model.onnx --epochs mod": "train model.onnx --epochs mod",
    "inspect --size batch=8 --json mod": "inspect --size batch=8 --json model.onnx",
    "train model.onnx --random-crops --ran": "train model.onnx --random-crops --random-flips",
}


def commands(prefix):
    """Each with the text of its help."""
    names = re.findall(r"^  (\w+)  ", run(prefix / "bin/cotan", "help"), re.MULTILINE)
    return {name: run(prefix / "bin/cotan", "help", name) for name in names}


def test_the_man_page_says_all_that_help_does(prefix):
    page = prefix / "share/man/man1/cotan.1"
    words = ["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n", page]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert not done.stderr
    sections = dict(re.findall(r"^   (\w+)\n(.*?)(?=^ {0,3}\w)", done.stdout, re.M | re.S))
    assert list(sections) == list(commands(prefix))
    for name, text in commands(prefix).items():
        shown = " ".join(sections[name].split())
        for line in text.split("\n\n", 1)[1].replace("Options:", "").splitlines():
            assert " ".join(line.split()) in shown


def test_every_option_is_offered(prefix):
    for name, text in commands(prefix).items():
        offers = run(prefix / "bin/cotan", "--complete", name, "--")
        listed = re.findall(r"^  (--\S+)", text, re.MULTILINE)
        assert re.findall(r"^\S+", offers, re.MULTILINE) == [*listed, "--help"]


@pytest.fixture
def folder(prefix, tmp_path, monkeypatch):
    (tmp_path / "room").mkdir()
    (tmp_path / "model.onnx").touch()
    (tmp_path / "rows.csv").touch()
    monkeypatch.setitem(ENVIRONMENT, "PATH", f"{prefix}/bin:{os.environ['PATH']}")
    for name in ("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.setitem(ENVIRONMENT, name, str(tmp_path))
    return tmp_path


def type_into(shell, keys, folder):
    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    environment = ENVIRONMENT | {"TERM": "dumb"}
    words = ["timeout", "--foreground", "--signal=KILL", "120", *shell.split()]
    with subprocess.Popen(words, cwd=folder, env=environment, start_new_session=True, **streams):
        os.close(terminal)
        os.write(keyboard, keys.encode())
        with contextlib.suppress(OSError):  # That is how a terminal ends.
            while os.read(keyboard, 4096):
                pass
    os.close(keyboard)


@pytest.mark.parametrize(
    ("shell", "setup"),
    [
        ("bash --norc", "source {}/share/bash-completion/completions/cotan"),
        (
            "zsh --no-rcs",
            "bindkey -e; unsetopt auto_remove_slash; fpath+={}/share/zsh/site-functions;"
            " autoload compinit; compinit -uD",
        ),
    ],
)
def test_completion_at_a_terminal(prefix, folder, shell, setup):
    # Ctrl-A goes to the start of the line.
    lines = [f"cotan {typed}\t\x01echo >>lines " for typed in CASES]
    type_into(shell, "\n".join([setup.format(prefix), *lines, "exit\n"]), folder)
    assert (folder / "lines").read_text().splitlines() == [f"cotan {x}" for x in CASES.values()]


def test_completion_in_fish(prefix, folder):
    script = [f"source {prefix}/share/fish/vendor_completions.d/cotan.fish"]
    script += [f"complete --do-complete 'cotan {typed}'; echo" for typed in CASES]
    answers = run("fish", "--no-config", "-c", "; echo .;".join(script), cwd=folder).split(".\n")
    for (typed, line), answer in zip(CASES.items(), answers[1:], strict=True):
        offers = re.findall(r"^\S+", answer, re.MULTILINE)
        assert offers == ([] if line == typed else [line.split()[-1]])
