"""The explorer as a player: it updates its belief with each sentence, and its hypotheses vote on the next action."""

import collections

import numpy as np

from maze_jax.agents import hearing
from maze_jax.agents.explorer import grid
from maze_jax.agents.explorer.belief import NO_NOTE, Belief, Step, blank_belief, first_belief, update
from maze_jax.agents.explorer.compiled import CompiledNetwork
from maze_jax.agents.explorer.network import ExplorerNetwork
from maze_jax.agents.explorer.planner import action_costs, information
from maze_jax.aliases import Json
from maze_jax.config.players import SearchConfig, padded_side
from maze_jax.errors import InputError
from maze_jax.nn.spec import ModuleSpec, Parameters, weights_digest
from maze_jax.trees import take

MAX_SIDE = 16
_RULED_OUT = 2e-5  # A sentence with a higher probability may just be a rare one.
_WITNESSES = 32  # Hypotheses that are asked what each action would tell.


class Explorer:
    """Plays the hidden game from the sentences and the inventory alone.

    Attributes:
        belief: its hypotheses after the last reply.
        context: what it was told at the start, with the present inventory.
    """

    def __init__(self, spec: ModuleSpec[ExplorerNetwork], parameters: Parameters, search: SearchConfig) -> None:
        self._spec = spec
        self._parameters = parameters
        self._search = search
        self.fingerprint = f"{weights_digest(parameters)} {search}"

    def begin(self, start: Json) -> str:
        """Starts a new game, and returns the first action."""
        self.context = hearing.opening_context(start)
        longest = int(self.context.size.max())
        if longest > MAX_SIDE:
            raise InputError(f"the board has {longest} cells on a side, but the explorer plays at most {MAX_SIDE}")
        side = padded_side(longest)
        self.network = CompiledNetwork(self._spec, self._parameters, side)
        self._words = list(start["actions"])
        self._actions = hearing.action_numbers(self._words)
        self._start_from(first_belief(self.context, side, self.network.channels))
        return self._choose()

    def act(self, reply: Json, true_cell: tuple[int, int] | None = None) -> str:
        """Hears the reply to its last action, and returns the next. `true_cell` is for measuring what search loses."""
        self.hear(self._last_word, reply, true_cell)
        return self._choose()

    def hear(self, word: str, reply: Json, true_cell: tuple[int, int] | None = None) -> None:
        """Updates the belief with an action and its reply."""
        told = None if true_cell is None else int(grid.cell_index(np.array(true_cell), self.network.side))
        action = int(self._actions[self._words.index(word)])
        step = Step(self.context, action, hearing.sentence_number(reply["text"]), told)
        self._history.append(step)
        self.context = self.context._replace(inventory=hearing.inventory_numbers(reply["inventory"]))
        evidence = self._advance(step, self.context)
        if evidence < self._search.surprise and told is None:
            self._recover(evidence)

    def _start_from(self, belief: Belief) -> None:
        self.belief = belief
        self._first_cells = belief.cell
        self._history: list[Step] = []
        self._widenings = 0
        self._visits: collections.Counter[int] = collections.Counter()
        self._notes_seen = 0

    def _advance(self, step: Step, after: hearing.Context) -> float:
        """Takes one step into the belief, and returns the probability that its sentence had."""
        beam = self._search.beam * 4**self._widenings
        margin = self._search.margin + 2 * self._widenings
        self.belief, evidence = update(self.network, self.belief, step, beam, margin)
        if not np.array_equal(step.context.inventory, after.inventory):
            self.belief.ended[:] = NO_NOTE
        return evidence

    def _recover(self, evidence: float) -> None:
        """The truth may have fallen out of the beam, so the game so far is heard again with a wider one."""
        while evidence < self._search.surprise and self._widenings < self._search.widenings:
            self._widenings += 1
            self.belief = blank_belief(self._first_cells, self.network.side, self.network.channels)
            contexts = [step.context for step in self._history[1:]] + [self.context]
            for step, after in zip(self._history, contexts, strict=True):
                evidence = self._advance(step, after)
        if evidence < _RULED_OUT:
            # No history explains the sentence. A blank map, with the player anywhere, is better than a wrong one.
            anywhere = np.flatnonzero(grid.on_board(self.context.size, self.network.side))
            self._start_from(blank_belief(anywhere, self.network.side, self.network.channels))

    def _choose(self) -> str:
        if self._is_going_in_circles():
            costs_A = self._action_costs(0)
        else:
            voters, shares = _sample(self.belief.probability, self._search.voters)
            costs_VA = np.array([self._action_costs(voter) for voter in voters])
            # Regrets are clipped, so that no single voter has a veto.
            regrets_VA = np.minimum(costs_VA - costs_VA.min(1, keepdims=True), self._search.max_regret)
            costs_A = shares @ regrets_VA - self._search.curiosity * self._information()
        self._last_word = self._words[int(np.argmin(costs_A))]
        return self._last_word

    def _action_costs(self, hypothesis: int) -> np.ndarray:
        belief = take(self.belief, hypothesis)
        table = self.network.table(belief.memory, self.context, self._actions)
        stood_C = np.any(belief.heard != NO_NOTE, 1)
        return np.asarray(action_costs(self._search, table, belief.cell, belief.ended[:, self._actions], stood_C))

    def _information(self) -> np.ndarray:
        """Returns how well each action would tell the hypotheses apart."""
        belief = self.belief
        rows, shares = _sample(belief.probability, _WITNESSES)
        if len(rows) == 1:
            return np.zeros(len(self._actions))
        return information(
            self.network.sentences(belief.memory, belief.cell, rows, self.context, self._actions), shares
        )

    def _is_going_in_circles(self) -> bool:
        """Voters that want different ways can undo each other's steps for ever, unless one of them takes the lead."""
        notes = int(np.sum(self.belief.ended[0] != NO_NOTE))
        if notes != self._notes_seen:
            self._notes_seen = notes
            self._visits.clear()
        self._visits[int(self.belief.cell[0])] += 1
        return max(self._visits.values()) > 1


def _sample(probability_H: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Picks hypotheses at evenly spaced quantiles, so that a long tail has its say. Returns them with their shares."""
    quantiles = (np.arange(count) + 0.5) / count
    picks = np.minimum(np.searchsorted(np.cumsum(probability_H), quantiles), len(probability_H) - 1)
    rows, times = np.unique(picks, return_counts=True)
    return rows, times / count
