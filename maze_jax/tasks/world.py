"""The three prediction tasks: the position after one action or many, and the sentence after each."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from absl import logging

from maze_jax.config.usage import unused_keys
from maze_jax.config.world import BUILT_IN_MODELS, WorldConfig
from maze_jax.data.files import Table, check_set_fits, load_table, make_table, row_bytes
from maze_jax.data.sources import StreamSource, TableSource, files_for, generated_table, hold_out
from maze_jax.data.stream import GENERATOR_VERSION, Stream
from maze_jax.data.walks import Shape, Walk, blank_walks, crop, take
from maze_jax.env.splits import Split
from maze_jax.errors import about
from maze_jax.formats.finding import find_files
from maze_jax.formats.reader import Objects
from maze_jax.models.cost import product_flops
from maze_jax.models.usage import unread_keys
from maze_jax.scoring.facts import warn_of_wrong_labels
from maze_jax.tasks.held_out import find_pinned, pin, stored_pin
from maze_jax.tasks.leaks import warn_of_overlap
from maze_jax.tasks.predictor import Predictor
from maze_jax.training.memory import check_batch_fits, check_weights_fit
from maze_jax.training.task import Draw, HeldOut, Loss, Task, Weights

_COUNT = "--count, or config.data.eval_size"


class WorldTask(Task):
    config: WorldConfig
    metric_names = ("accuracy",)
    lookahead = 16  # The generator is many small operations, which cost little more for 16 batches than for one.

    def __init__(self, config: WorldConfig) -> None:
        super().__init__(config)
        self.predictor = Predictor(config)
        self._held_out: dict[str, Table] = {}
        self._source: StreamSource | TableSource

    def prepare(self) -> dict[str, Any]:
        config, data = self.config, self.config.data
        self.predictor.check_trainable()
        check_weights_fit(config, self.shapes(), self.shapes())
        files = {split: find_files(files_for(config, split)) for split in ("train", "valid", "test")}  # type: ignore[arg-type]
        if not files["train"]:
            self.predictor.check_families(config.sets("families"))
        if not files["valid"] or not files["test"]:
            self.predictor.check_families(config.sets("eval_families"))
        tables = {split: self.read(paths) for split, paths in files.items() if paths}
        for table in tables.values():
            warn_of_wrong_labels(table, is_trace=config.is_text)
        train = tables.pop("train", None)
        if data.holdout and train is not None:
            train, tables["valid"] = hold_out(train)
            files["valid"] = files["train"]
        self._held_out |= tables
        origins = (
            table.digest() if table else f"generator {GENERATOR_VERSION}" for table in (train, tables.get("valid"))
        )
        facts: dict[str, Any] = {"data_digest": ", ".join(origins)}
        facts["held_out"] = {split: pin(files[split], table, data.depth) for split, table in tables.items()}
        if len(tables) < 2:
            check_set_fits("config.data.eval_size", data.eval_size, config.sets("eval_families"))
        if train is not None:
            facts |= {"data": "released" if data.root else "files", "examples": len(train)}
        else:
            train = self._generated_training_set()
            facts |= {"data": "stream"} if train is None else {"data": "generated", "examples": len(train)}
        self._source = StreamSource(config) if train is None else TableSource(config, train)
        shape = Shape(*np.max(self._source.shapes, 0).tolist())
        check_batch_fits(config, self.lookahead * row_bytes(shape))
        if any(files.values()):  # Generated splits are disjoint by construction.
            held_out = {"valid": self.held_out("valid"), "test": self.held_out("test")}
            warn_of_overlap(held_out | ({} if train is None else {"train": train}))
        return facts

    def unused_keys(self) -> dict[str, str]:
        config = self.config
        from_files = [split for split in ("train", "valid", "test") if files_for(config, split)]  # type: ignore[arg-type]
        unused = unused_keys(config, from_files + ["valid"] * (config.data.holdout and "train" in from_files))
        if config.model.name in BUILT_IN_MODELS:
            return unused
        shape = self._source.shapes[0]
        example = jax.eval_shape(
            lambda walk: self.predictor.encode(walk, shape.sentence_bytes), take(blank_walks(shape, 1), 0)
        )
        return dict.fromkeys(unread_keys(config, example), f"{config.model.name} never reads it") | unused

    def shapes(self) -> Mapping[str, Any]:
        return self.predictor.blueprint.shapes

    def _generated_training_set(self) -> Table | None:
        data = self.config.data
        if data.train_shards:
            reason = f"{data.root} lacks the released shards" if data.root else "No --config.data.root was given"
            logging.warning("%s, so this run generates sets of the same size. It is not a reproduction.", reason)
        check_set_fits("config.data.size", data.size, self.config.sets("families"))
        stream = Stream(tuple(self.config.sets("families")), self.config.task, data.policy)
        return generated_table(stream, data.size, data.seed, Split.TRAIN) if data.size else None

    def read(self, paths: Sequence[str]) -> Table:
        """The files' records, refused unless the model can take every one. Traces end at the depth."""
        config = self.config
        return load_table(paths, is_trace=config.is_text, depth=config.data.depth, check=self.predictor.check_table)

    def predict(
        self, weights: Weights, found: Objects, depth: int | None = None, free_running: bool = False
    ) -> list[dict[str, Any]]:
        check = self.predictor.check_table
        table = make_table(found, is_trace=self.config.is_text, depth=depth, needs_targets=False, check=check)
        walks = (self.predictor.without_sentences(table) if free_running else table).walks
        answers = self.predictor.decode(weights.trainable, walks)
        return [{"prediction": "\n".join(answer), "source": table.source(row)} for row, answer in enumerate(answers)]

    def held_out(self, split: HeldOut) -> Table:
        """The split's files or, without any, random walks on that split's layouts."""
        if split not in self._held_out:
            table = self.from_files(split)
            self._held_out[split] = self.generated(split) if table is None else table
        return self._held_out[split]

    def from_files(self, split: HeldOut) -> Table | None:
        """The split's records, unless they are generated. Those of a stored run must be what they were."""
        config, is_held = self.config, split == "valid" and self.config.data.holdout

        def named() -> list[str]:
            return files_for(config, "train" if is_held else split)

        @functools.cache
        def read(depth: int, files: tuple[str, ...]) -> Table:
            table = load_table(files, is_trace=config.is_text, depth=depth)
            return hold_out(table)[1] if is_held else table

        files: Sequence[str] = ()
        if not self.stored_facts:
            files = named()
        elif pinned := stored_pin(self.stored_facts, split, is_named=bool(config.data.test_files) and split == "test"):
            if pinned.digest is None:
                logging.warning("The run kept no digest of its %s files, so a change to them goes unnoticed.", split)
            with about(f"the run's {split} files"):
                files = find_pinned(pinned, named, lambda files: read(pinned.depth, tuple(files)))
        if not files:
            return None
        self.predictor.check_table(table := read(config.data.depth, tuple(files)))
        return table

    def generated(self, split: HeldOut, policy: str = "random") -> Table:
        data, families = self.config.data, self.config.sets("eval_families")
        self.predictor.check_families(families)
        check_set_fits(_COUNT, data.eval_size, families)
        stream = Stream(tuple(families), self.config.task, policy)
        return generated_table(stream, data.eval_size, data.seed, Split.named(split))

    def longest_walks(self, split: Split) -> Walk:
        """Walks of one length on the held-out families, as training takes them."""
        data, sets = self.config.data, self.config.sets("eval_families")
        horizon = max(family.horizon or 1 for family in sets)
        families = tuple(dict.fromkeys(dataclasses.replace(family, horizon=horizon) for family in sets))
        self.predictor.check_families(families)
        check_set_fits(_COUNT, data.eval_size, families)
        return Stream(families, self.config.task, data.policy).first(data.eval_size, data.seed, split)

    def init(self, key: jax.Array) -> Weights:
        return Weights(jax.jit(self.predictor.blueprint.init)(key), {})

    def constants(self) -> Any:
        return self._source.constants()

    def feed(self, steps: range, rows: range) -> Any:
        return self._source.feed(steps, rows)

    def draw(self, draw: Draw) -> tuple[Walk, jax.Array]:
        return self._source.draw(draw.step_key, draw.row_keys, draw.fed, draw.constants)

    def losses(self, batch: Any) -> tuple[jax.Array, Sequence[Callable[[Weights, Any, jax.Array], Loss]]]:
        return batch[1][0], [functools.partial(self._loss, shape) for shape in self._source.shapes]

    def mistakes(self, weights: Weights, split: HeldOut, most: int) -> list[dict[str, Any]]:
        table, parameters = self.held_out(split), weights.trainable
        return self.predictor.mistakes(parameters, table, self.predictor.mark(parameters, table), most=most)

    @functools.cached_property
    def flops_by_group(self) -> list[int]:
        """Of one example's gradient, for each length group."""

        def flops(shape: Shape) -> int:
            def objective(trainable: Any, walks: Walk, keys: jax.Array) -> jax.Array:
                return self._loss(shape, Weights(trainable, {}), (walks, keys), keys).total

            walks, keys = blank_walks(shape, 1), jax.eval_shape(lambda: jax.random.key(0)[None])
            return product_flops(
                jax.make_jaxpr(jax.grad(objective))(self.predictor.blueprint.shapes, walks, keys).jaxpr
            )

        return list(map(flops, self._source.shapes))

    def flops_per_example(self) -> float:
        return float(self._source.shares @ self.flops_by_group)

    def evaluate(self, weights: Weights, split: HeldOut) -> dict[str, Any]:
        return self.predictor.evaluate(weights.trainable, self.held_out(split))

    def _loss(self, shape: Shape, weights: Weights, batch: tuple[Walk, jax.Array], row_keys: jax.Array) -> Loss:
        def score(walk: Walk, key: jax.Array) -> Any:
            context_key, model_key = jax.random.split(key)
            has_map = jax.random.bernoulli(context_key) if self.config.data.context == "mixed" else None
            model = self.predictor.blueprint.bind(weights.trainable, model_key)
            return model.score(self.predictor.encode(walk, shape.sentence_bytes, has_map), model_key)

        scores = jax.vmap(score)(crop(batch[0], shape), row_keys)
        accuracy = scores.correct.sum(), jnp.count_nonzero(scores.weight)
        return Loss(scores.nll.sum() + jnp.sum(scores.extra_loss), scores.weight.sum(), {"accuracy": accuracy})
