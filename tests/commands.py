"""Runs the command line in this process, which saves a second or two for each command."""

import os
import subprocess
import sys
import tempfile
import warnings
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from unittest import mock

from likely import cli
from likely.data.options import Reading, set_default_reading
from likely.errors import spell_options_as_flags


def _temporary_file():
    return tempfile.TemporaryFile("w+", encoding="utf-8")


def _text_of(file):
    file.seek(0)
    return file.read()


@contextmanager
def _pipe_of(text):
    """Standard input as a shell would give it: a pipe, not a file."""
    with _temporary_file() as source:
        source.buffer.write(text if isinstance(text, bytes) else text.encode())
        source.seek(0)
        copy = "import shutil, sys; shutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer)"
        with subprocess.Popen(
            [sys.executable, "-IS", "-c", copy],
            stdin=source,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            encoding="utf-8",
        ) as writer:
            yield writer.stdout


def run_likely(arguments, folder, input=None):
    """As `subprocess.run` with `capture_output` and `text`."""
    arguments = [str(argument) for argument in arguments]
    with (
        open(os.devnull) if input is None else _pipe_of(input) as stdin,  # noqa: PTH123
        _temporary_file() as stdout,
        _temporary_file() as stderr,
    ):
        try:
            with (
                mock.patch.object(sys, "stdin", stdin),
                redirect_stdout(stdout),
                redirect_stderr(stderr),
                warnings.catch_warnings(),
                chdir(folder),
            ):
                status = cli.run(arguments)
        finally:
            spell_options_as_flags(False)
            set_default_reading(Reading())
        return subprocess.CompletedProcess(arguments, status, _text_of(stdout), _text_of(stderr))
