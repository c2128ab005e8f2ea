"""What the language model reads and writes, as tokens. Shapes: B rows, P tokens of a prompt, N of an answer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maze_jax.env.cells import ACTION_WORDS
from maze_jax.lm.decoder import PAD_ID
from maze_jax.lm.hub import Files, architecture_in
from maze_jax.lm.tokenizer import check_vocabulary, open_tokenizer
from maze_jax.trees import Array


class Prompt(NamedTuple):
    """What the language model is asked.

    `map` is empty unless it stands in for the memory, and `actions` is None where only the memory gets them.
    """

    map: str
    actions: Sequence[int] | None
    question: str


class Rows(NamedTuple):
    """Prompts, padded on the left, with their questions' tokens marked; and answers, padded after their end."""

    prompts_BP: Array
    question_BP: Array
    answers_BN: Array


class Prompter:
    """Writes prompts and answers as plain text. A chat template's own tokens would double the work of a step."""

    def __init__(self, files: Files) -> None:
        self._tokenizer = open_tokenizer(files)
        self._tokenizer.split_special_tokens = True  # A user's question stays text.
        check_vocabulary(len(self._tokenizer), architecture_in(files).vocabulary)
        self.end = self._tokenizer.eos_token_id

    def lengths(self, prompts: Sequence[Prompt]) -> np.ndarray:
        return np.array([len(tokens) for tokens, _ in self._prompts(prompts)])

    def answer_width(self, answers: Sequence[str]) -> int:
        return max(map(len, self._answers(answers)))

    def rows(self, prompts: Sequence[Prompt], answers: Sequence[str], width: int, answer_width: int) -> Rows:
        """Returns the padded tokens. A prompt that is too long becomes a row without an answer."""
        tokens_BP = np.full((len(prompts), width), PAD_ID, np.int32)
        question_BP = np.zeros((len(prompts), width), bool)
        answers_BN = np.full((len(prompts), answer_width), PAD_ID, np.int32)
        for row, ((tokens, in_question), answer) in enumerate(
            zip(self._prompts(prompts), self._answers(answers), strict=True)
        ):
            if len(tokens) <= width:
                tokens_BP[row, -len(tokens) :] = tokens
                question_BP[row, -len(tokens) :] = in_question
                answers_BN[row, : len(answer)] = answer
        return Rows(tokens_BP, question_BP, answers_BN)

    def text(self, answer_N: np.ndarray) -> str:
        tokens = [token for token in answer_N.tolist() if token not in (PAD_ID, self.end)]
        return self._tokenizer.decode(tokens, skip_special_tokens=False).strip()

    def _prompts(self, prompts: Sequence[Prompt]) -> list[tuple[list[int], list[bool]]]:
        """Returns each prompt's tokens, and which of them belong to the question."""
        openings = []
        for prompt in prompts:
            lines = [f"Map:\n{prompt.map}"] if prompt.map else []
            if prompt.actions is not None:
                lines.append(" ".join(["Moves:", *(ACTION_WORDS[action] for action in prompt.actions)]))
            openings.append("\n".join([*lines, "Question:"]))
        texts = [f"{opening} {each.question}\nAnswer:" for opening, each in zip(openings, prompts, strict=True)]
        encoded = self._tokenizer(texts, return_offsets_mapping=True, verbose=False)
        in_question = [
            [0 < end - len(opening) <= len(each.question) + 1 for _, end in offsets]
            for offsets, opening, each in zip(encoded["offset_mapping"], openings, prompts, strict=True)
        ]
        return list(zip(encoded["input_ids"], in_question, strict=True))

    def _answers(self, answers: Sequence[str]) -> list[list[int]]:
        encoded = self._tokenizer([f" {answer}" for answer in answers], add_special_tokens=False)
        return [[*tokens, self.end] for tokens in encoded["input_ids"]]
