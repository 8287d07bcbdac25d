"""A child's answer is found among its other output, and its absence is explained."""

import sys

from cudafix.system.answers import ask_python


def test_an_answer_is_read_whatever_else_is_printed():
    question = "sys.stdout.write('a banner with no line end'); answer = {'given': sys.argv[1:]}"
    assert ask_python(sys.executable, question, {}, "a\nb", "é").answer == {"given": ["a\nb", "é"]}


def test_only_absolute_entries_of_pythonpath_reach_the_child(tmp_path):
    env = {"PYTHONPATH": f"usr::{tmp_path}"}
    path = ask_python(sys.executable, "answer = sys.path", env).answer
    assert path[0] == str(tmp_path)
    assert not {"", "/", "/usr"} & set(path)


def test_a_child_with_no_answer_says_why():
    reply = ask_python(sys.executable, "raise KeyError('lost')", {})
    assert (reply.answer, reply.result.complaint) == (None, "KeyError: 'lost'")
