"""Seeded damage to a valid input. Set ``VANIR_FUZZ_ROUNDS`` and ``VANIR_FUZZ_SEED`` to search further."""

import copy
import os
import re
from random import Random

ROUNDS = int(os.environ.get("VANIR_FUZZ_ROUNDS", 200))
SEED = os.environ.get("VANIR_FUZZ_SEED", "")

WORDS = [
    *b'0 -1 1 0.5 1e999 nan inf 1e-320 null "x" [] {} "" 1_0'.split(),
    *(b"9" * digits for digits in (0, 13, 18, 400, 5000)),
    "٣²".encode(),
]
VALUES = [
    None,
    True,
    0,
    -1,
    1,
    0.5,
    2**31,
    10**30,
    1e308,
    [],
    {},
    [[]],
    [{}],
    {"a": 1},
    *map(bytes.decode, WORDS),
]


def damaged(content):
    """Bytes that are cut, repeated or changed, with odd values in place of their numbers."""
    random = Random(SEED + str(len(content)))
    for _ in range(ROUNDS):
        changed = content
        for _ in range(random.randint(1, 3)):
            changed = _damaged(changed, random)
        yield changed


def mistyped(text):
    return (content.decode(errors="replace") for content in damaged(text.encode()))


def altered(document):
    """Valid JSON, with a value or two that is missing, of another type, or out of range."""
    random = Random(SEED)
    for _ in range(ROUNDS):
        changed = copy.deepcopy(document)
        for parent, key in random.choices(list(_places(changed)), k=random.randint(1, 2)):
            parent[key] = copy.deepcopy(random.choice(VALUES))
            if isinstance(parent, dict) and random.random() < 0.15:
                del parent[key]
        yield changed


def _damaged(content, random):
    at, to = sorted(random.randrange(len(content) + 1) for _ in range(2))
    match random.randrange(6):
        case 0:
            return content[:at] + content[to:]
        case 1:
            return content[:to] + content[at:]
        case 2:
            return content[:to] + random.randbytes(1) + content[to + 1 :]
        case 3:
            return content[:to] + bytes([random.choice(b'",;\n .{[')]) + content[to:]
    start, end = random.choice([found.span() for found in re.finditer(rb"\d+", content)] or [(at, to)])
    return content[:start] + random.choice(WORDS) + content[end:]


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])
