"""Guesses a reply's next tokens, so that one pass can check several.

An agent's replies are mostly a fixed format around words copied from its context. A guess only decides which logits
are computed early. Every token is still drawn from the model with the request's own numbers, so replies are unchanged.
"""

from collections import Counter

import numpy as np

from .plan import Indices

LONGEST_GUESS = 8
# A wrong guess costs one token's work, and a right one saves a share of a pass.
LEAST_CHANCE = 0.5
MOST_CONTEXTS = 100_000
COPY_LENGTHS = (3, 2, 1)


class Guesser:
    def __init__(self) -> None:
        # What replies went on with, by the turn and the last few tokens.
        self._habits: dict[tuple[int, ...], Counter[int]] = {}
        # How often copying was right and wrong, by the length of the match.
        self._copies: dict[int, Counter[bool]] = {length: Counter() for length in COPY_LENGTHS}

    def guess(self, prompt: Indices, reply: list[int], stop: set[int], most: int) -> list[int]:
        turn, recent = _turn_of(prompt), [*prompt[-3:].tolist(), *reply[-3:]]
        guess: list[int] = []
        chance = 1.0
        while len(guess) < min(most, LONGEST_GUESS):
            likelihood, token = self._likeliest(prompt, turn, (recent + guess)[-3:])
            chance *= likelihood
            # Nothing follows a stop token, so its logits are never needed.
            if chance < LEAST_CHANCE or token in stop:
                break
            guess.append(token)
        return guess

    def learn(self, prompt: Indices, reply: list[int]) -> None:
        if len(self._habits) > MOST_CONTEXTS:
            self._habits.clear()
        turn, recent = _turn_of(prompt), prompt[-3:].tolist()
        for token in reply:
            for context in _contexts(turn, recent):
                self._habits.setdefault(context, Counter())[token] += 1
            if copy := _copy_from(prompt, recent):
                self._copies[copy[0]][copy[1] == token] += 1
            recent = [*recent[-2:], token]

    def _likeliest(self, prompt: Indices, turn: int, recent: list[int]) -> tuple[float, int]:
        options = [(0.0, 0)]
        for context in _contexts(turn, recent):
            if habit := self._habits.get(context):
                ((token, count),) = habit.most_common(1)
                options.append((count / (habit.total() + 2), token))
                break
        if copy := _copy_from(prompt, recent):
            record = self._copies[copy[0]]
            options.append((record[True] / (record.total() + 2), copy[1]))
        return max(options)


def _contexts(turn: int, recent: list[int]) -> list[tuple[int, ...]]:
    return [(turn, *recent), (turn, recent[-1])]


def _ends_of(prompt: Indices, tokens: list[int]) -> Indices:
    """The positions just after each place where the prompt holds these tokens and goes on."""
    ends = np.flatnonzero(prompt[len(tokens) - 1 : -1] == tokens[-1]) + len(tokens)
    for back, token in enumerate(reversed(tokens[:-1]), 2):
        ends = ends[prompt[ends - back] == token]
    return ends


def _turn_of(prompt: Indices) -> int:
    """A prompt ends with the header of a reply, and earlier replies had the same one."""
    return len(_ends_of(prompt, prompt[-3:].tolist()))


def _copy_from(prompt: Indices, recent: list[int]) -> tuple[int, int] | None:
    """The length of the longest match of the recent tokens in the prompt, and the token after it."""
    for length in COPY_LENGTHS:
        if len(ends := _ends_of(prompt, recent[-length:])):
            return length, int(prompt[ends[-1]])
    return None
