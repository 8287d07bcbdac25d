"""Prose wraps at a terminal's width, and what is to be pasted does not."""

import pytest
from hypothesis import given, settings, strategies

from cudafix.cli.wrapping import fitted, whole
from cudafix.model.fix import APPLY_PIXI, Fix, Way, whole_environment

WORDS = strategies.lists(strategies.text("ab/.", min_size=1, max_size=30), min_size=1)


@settings(max_examples=50, deadline=None)
@given(strategies.sampled_from(["", "  ", "  error    "]), WORDS)
def test_no_word_is_lost_or_broken_and_every_line_fits(opening, words):
    line = opening + " ".join(words)
    pieces = fitted(line, 40)
    assert " ".join(pieces).split() == line.split() and max(map(len, pieces)) <= 40


def test_a_row_goes_on_below_its_second_column():
    assert fitted("  error    one two three four", 24) == ["  error    one two three", "           four"]


@pytest.mark.parametrize(
    "command",
    ["cudafix apply --pixi --gpu A100 --for nvcc", "/v/bin/python3 -m pip install a b c", "export A=1 B=2 C=3 D=4 E=5"],
)
def test_a_command_in_a_sentence_stays_on_one_line(command):
    assert any(command in piece for piece in fitted(f"To put that right, run {command}, and try again.", 30))


def test_what_is_marked_stays_whole_and_a_log_is_not_wrapped():
    line = f"  {whole('rm -r /a/folder/with a space')}"
    assert fitted(line, 10) == fitted(line, None) == ["  rm -r /a/folder/with a space"]


def test_a_fix_comes_apart_at_its_commands():
    by_hand = Fix.by_user("module load torch").noting("torch 2.5 (new)")
    fix = by_hand.or_else("    or: ", APPLY_PIXI.noting("CUDA 12").or_else(", or ", whole_environment("jax")))
    assert fix.carrying({"--gpu": ("--gpu", "a    b")}).ways == [
        Way("module load torch", "", "torch 2.5 (new)"),
        Way("or", "cudafix apply --pixi --gpu 'a    b'", "CUDA 12"),
        Way("or", "cudafix apply --pixi --with jax --gpu 'a    b'"),
    ]
