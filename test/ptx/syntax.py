"""Reads the entries of a PTX module."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Instruction:
    text: str
    guard: str | None  # a predicate, perhaps after a "!"
    name: str
    modifiers: tuple[str, ...]  # The last is the type, if it has one.
    operands: tuple[str, ...]


@dataclass(frozen=True)
class Entry:
    parameters: list[str]
    shared: list[str]  # the names of the dynamic shared memory
    instructions: list[Instruction]
    labels: dict[str, int]


def entries(module):
    """By name."""
    head, *bodies = re.sub(r"//.*", "", module).split(".entry ")
    shared = re.findall(r"\.extern \.shared .* (\w+)\[\]", head)
    return {body.partition("(")[0]: _entry(body, shared) for body in bodies}


def members(operand):
    """The registers of `{a, b}`, or a lone one."""
    return [x.strip() for x in operand.strip("{}").split(",")]


def _entry(text, shared):
    head, body = text.split("{", 1)
    instructions, labels = [], {}
    for statement in body.split(";"):
        prefix, statement = re.fullmatch(
            r"((?:[\s{}]|\$?\w+:(?!:))*)(.*)", statement, re.S
        ).groups()
        labels |= dict.fromkeys(re.findall(r"\$?\w+", prefix), len(instructions))
        if statement and not statement.startswith("."):
            instructions.append(_instruction(" ".join(statement.split())))
    return Entry(re.findall(r"\.param .* (\w+)", head), shared, instructions, labels)


def _instruction(text):
    guard, opcode, rest = re.fullmatch(r"(?:@(\S+) )?(\S+) ?(.*)", text).groups()
    name, *modifiers = opcode.split(".")
    operands = re.findall(r"\{[^}]*\}|[^,{ ]+", rest)
    return Instruction(text, guard, name, tuple(modifiers), tuple(operands))
