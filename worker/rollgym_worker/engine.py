"""The requests of `Engine` and `Learner` in src/core/engine.ts."""

import itertools
import math
from pathlib import Path
from typing import Any

import torch

from .adapter import new_adapter, read_adapter
from .channel import Message
from .errors import UsageError
from .generation import Generation
from .hardware import DTYPES, choose_device, fastest_precision, free_bytes, peak_bytes, release_cached_memory
from .learner import Learner
from .loading import load_config, load_if_it_fits
from .losses import Loss
from .network import Network
from .packing import Sequence, add_alternatives, sequence_of
from .paged_sampler import PagedSampler
from .projections import Pairs
from .row_sampler import RowSampler
from .scoring import Scorer, Scores
from .tape import Tape
from .tree_sampler import TreeSampler

# In a narrower model the time goes to overheads, and bf16 would cost accuracy for nothing.
NARROWEST_FOR_BF16 = 256
MOST_TAPE_BYTES = 4_000_000_000
# A less likely alternative teaches too little to be worth sending.
LEAST_PROBABILITY = 1e-3


class Engine:
    def __init__(self, options: Message, model: Any = None) -> None:
        """A model that is given is used in place of the named one's weights."""
        name, in_4bit = options["model"], bool(options.get("loadIn4bit"))
        device = choose_device(options.get("device"))
        if in_4bit and device.type != "cuda":
            raise UsageError(f"4-bit loading needs a CUDA device, and this run is on {device.type}. Turn it off.")
        self._precision = options.get("precision", "auto")
        if self._precision == "auto":
            narrow = getattr(load_config(name).get_text_config(), "hidden_size", math.inf) < NARROWEST_FOR_BF16
            self._precision = "fp32" if narrow else fastest_precision(device, Path(options["precisionCache"]))
        dtype = DTYPES[self._precision]
        model = load_if_it_fits(name, device, dtype, in_4bit=in_4bit) if model is None else model
        # `asOnCuda` is how that path is checked where there is no card.
        self.network = Network(name, model, dtype, trees=device.type != "cuda" and not options.get("asOnCuda"))
        self.sampler = _sampler_for(self.network, options)
        checkpointing = options.get("gradientCheckpointing")
        self._scorer = Scorer(self.network, options.get("microBatchTokens"), checkpointing=checkpointing)
        self._tape_megabytes: float | None = options.get("reuseMegabytes")
        self._weights: dict[str, Pairs] = {"base": {}}
        self._serial = itertools.count(1)
        self._learner: Learner | None = None
        self._learner_id = 0
        self._snapshot: str | None = None

    def info(self, _: Message) -> Message:
        return {
            "device": str(self.network.device),
            "precision": self._precision,
            "threads": torch.get_num_threads(),
            "parameters": self.network.parameters,
            "sharesPrefixes": self.network.packs_trees,
            "peakMemoryBytes": peak_bytes(self.network.device),
            "samplerTokens": self.sampler.computed_tokens,
            "trainerTokens": self._scorer.computed_tokens,
            "reusedTokens": self._scorer.recalled_tokens,
            "checkpointedPasses": self._scorer.checkpointed_passes,
        }

    def sample(self, request: Message) -> None:
        self.network.check_tokens(request["prompt"])
        generation = Generation(
            id=request["id"],
            weights=request["weights"],
            pairs=self._pairs(request["weights"]),
            prompt=request["prompt"],
            stop=set(request["stop"]),
            max_tokens=request["maxTokens"],
            temperature=request["temperature"],
            top_p=request.get("topP", 1.0),
            seed=str(request["seed"]),
        )
        self.sampler.add(generation)

    def logprobs(self, request: Message) -> Message:
        # On a card the cache may hold nearly all the memory.
        if self.network.device.type == "cuda":
            self.sampler.release_memory()
        sequences = self._sequences(request)
        self.network.use(self._pairs(request["weights"]))
        _, scores = self._scorer.score(sequences, None, None, request.get("top", 0))
        alternatives: list[list[Message]] = [[] for _ in request["data"]]
        for sequence in sequences:
            alternatives[sequence.index] = _alternatives(sequence, scores[sequence.index])
        return {"logprobs": _logprobs(request, scores), "alternatives": alternatives}

    def load(self, request: Message) -> str:
        adapter = read_adapter(Path(request["folder"]), self.network.name, self.network.shapes)
        name = f"adapter-{next(self._serial)}"
        self._weights[name] = adapter.working_pairs(self.network)
        return name

    def unload(self, request: Message) -> None:
        """Requests in flight hold their own reference, and finish."""
        if request["weights"] != "base" and request["weights"] != self._snapshot:
            self._weights.pop(request["weights"], None)

    def open(self, request: Message) -> int:
        if not self.network.shapes:
            raise UsageError(
                f"{self.network.name} has no layer that an adapter can be trained on. If it is a quantised copy (FP8, "
                "AWQ, GPTQ), train the original, on CUDA with --load-in-4bit if memory is short."
            )
        if folder := request.get("from"):
            adapter = read_adapter(Path(folder), self.network.name, self.network.shapes)
            if adapter.rank != request["rank"]:
                raise UsageError(
                    f"The adapter in {folder} has rank {adapter.rank}, not {request['rank']}. Use its rank."
                )
        else:
            adapter = new_adapter(self.network.shapes, request["rank"], request["seed"])
        learner = Learner(self.network, adapter)
        if folder and request.get("optimizer", True):
            learner.restore_optimizer(Path(folder))
        self._end_snapshot()
        self._learner, self._learner_id = learner, next(self._serial)
        return self._learner_id

    def forward_backward(self, request: Message) -> Message:
        learner, sequences = self._current(request), self._sequences(request)
        tape = self.sampler.take_tape(sequences) if isinstance(self.sampler, TreeSampler) else None
        # Training needs the cache's memory, and the step that follows makes its content stale.
        if not self.sampler.busy or self.network.device.type != "cpu":
            self.sampler.release_memory()
        self.network.use(learner.pairs)
        loss, scores = self._scorer.score(sequences, learner.objective(Loss(**request["loss"])), tape)
        return {"loss": _portable(loss), "logprobs": _logprobs(request, scores)}

    def optim_step(self, request: Message) -> float | str:
        norm = self._current(request).step(request["learningRate"], request.get("clipNorm"))
        self._end_snapshot()
        # Another program on the card, such as a teacher's engine, can use what the passes no longer need.
        release_cached_memory(self.network.device)
        return _portable(norm)

    def snapshot(self, request: Message) -> str:
        learner = self._current(request)
        self._snapshot = self._snapshot or f"snapshot-{next(self._serial)}"
        self._weights[self._snapshot] = learner.pairs
        if self.network.fused and isinstance(self.sampler, TreeSampler):
            self.sampler.tape = Tape(self._snapshot, self._tape_capacity(), self.network.device)
        return self._snapshot

    def save(self, request: Message) -> None:
        self._current(request).save(Path(request["folder"]), optimizer=request.get("optimizer", True))

    def _sequences(self, request: Message) -> list[Sequence]:
        sequences = []
        for index, datum in enumerate(request["data"]):
            if sequence := sequence_of(index, datum["tokens"], datum["weights"], datum.get("logprobs")):
                self.network.check_tokens(datum["tokens"])
                if alternatives := datum.get("alternatives"):
                    self.network.check_tokens([each["token"] for each in alternatives])
                    add_alternatives(sequence, alternatives)
                sequences.append(sequence)
        return sequences

    def _tape_capacity(self) -> int:
        network = self.network
        per_token = sum(projection.shape[0] for projection in network.projections.values()) * network.dtype.itemsize
        if self._tape_megabytes is not None:
            return int(self._tape_megabytes * 1e6 / per_token)
        # A card's memory would hold too small a share of the batches that it trains on.
        if network.device.type != "cpu":
            return 0
        return min(free_bytes(network.device) // 4, MOST_TAPE_BYTES) // per_token

    def _pairs(self, weights: str) -> Pairs:
        if weights not in self._weights:
            raise UsageError(f'There are no weights named "{weights}". A snapshot lasts until the next optimizer step.')
        return self._weights[weights]

    def _current(self, request: Message) -> Learner:
        if not self._learner or request["learner"] != self._learner_id:
            raise UsageError("This learner has ended, because another was opened on its engine.")
        return self._learner

    def _end_snapshot(self) -> None:
        # Requests in flight hold their own reference, and finish on the weights that they started with.
        if self._snapshot:
            del self._weights[self._snapshot]
        self._snapshot = None
        if isinstance(self.sampler, TreeSampler):
            self.sampler.tape = None


def _sampler_for(network: Network, options: Message) -> TreeSampler | PagedSampler | RowSampler:
    cache_tokens, shares_device = options.get("cacheTokens"), bool(options.get("sharesDevice"))
    if network.packs_trees:
        return TreeSampler(network, cache_tokens)
    return (
        PagedSampler(network, cache_tokens, shares_device=shares_device) if network.reads_pages else RowSampler(network)
    )


def _logprobs(request: Message, scores: dict[int, Scores]) -> list[list[float | str]]:
    """Only the scored tokens' travel back."""
    rows = [scores[index].logprobs.tolist() if index in scores else [] for index in range(len(request["data"]))]
    return [[_portable(value) for value in row] for row in rows]


def _alternatives(sequence: Sequence, scores: Scores) -> list[Message]:
    columns = (sequence.positions, sequence.targets, scores.top_tokens, scores.top_logprobs.exp())
    return [
        {"position": position + 1, "token": token, "weight": probability}
        for position, own, tokens, probabilities in zip(*(column.tolist() for column in columns), strict=True)
        for token, probability in zip(tokens, probabilities, strict=True)
        if token != own and probability >= LEAST_PROBABILITY
    ]


def _portable(value: float) -> float | str:
    """JSON has no NaN or infinity. JavaScript's `Number` reads these words."""
    if math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
