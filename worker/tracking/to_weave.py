"""Traces, data sets, prompts, evaluations and leaderboards, through the weave package."""

import logging
from datetime import UTC, datetime, timedelta
from typing import Any

import weave
from weave.trace import init_message, urls
from weave.trace.builtin_object_classes import leaderboard as boards
from weave.trace.weave_client import get_ref
from weave.wandb_interface.context import get_wandb_auth_context

Fields = dict[str, Any]


class Failures(logging.Handler):
    """Weave sends from background threads, and only logs what it could not send."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage()[:300])


class Sender:
    def open(self, project: str) -> str:
        if get_wandb_auth_context() is None:
            raise RuntimeError("Weave needs a key. Set WANDB_API_KEY in the environment or in .env.")
        # Weave has no setting that stops it from asking PyPI for a newer version of itself.
        init_message.check_available = lambda *_: None
        self.client = weave.init(project)
        self.failures = Failures()
        logging.getLogger("weave").addHandler(self.failures)
        return urls.project_weave_root_url(self.client.entity, self.client.project)

    def prompt(self, name: str, text: str) -> None:
        weave.publish(weave.StringPrompt(text), name=name)

    def trace(self, inputs: Fields, output: Fields, scores: Fields, attributes: Fields, spans: list[Fields]) -> None:
        self.rollout(None, inputs, {**output, "scores": scores}, attributes, spans)

    def rollout(self, parent: Any, inputs: Fields, output: Fields, attributes: Fields, spans: list[Fields]) -> None:
        # A run keeps how long each call took, and not when it began, so the calls are laid end to end.
        now = datetime.now(UTC)
        root = self.client.create_call("rollout", inputs, parent, attributes, use_stack=False, started_at=now)
        for span in spans:
            call = self.client.create_call(span["op"], span["inputs"], root, use_stack=False, started_at=now)
            now += timedelta(milliseconds=max(span["ms"], 1))
            error = RuntimeError(span["error"]) if "error" in span else None
            self.client.finish_call(call, span["output"], error, ended_at=now)
        self.client.finish_call(root, output, ended_at=now)

    def begin_evaluation(self, name: str, model: Fields, dataset: str, rows: list[Fields], shared: Fields) -> None:
        self.evaluation = weave.EvaluationLogger(
            name=name, model=model, dataset=weave.Dataset(name=dataset, rows=rows), eval_attributes=shared
        )

    def prediction(
        self, inputs: Fields, output: Fields, scores: Fields, attributes: Fields, spans: list[Fields]
    ) -> None:
        prediction = self.evaluation.log_prediction(inputs=inputs, output=output)
        self.rollout(prediction.predict_call, inputs, output, attributes, spans)
        for name, value in scores.items():
            prediction.log_score({"name": name}, value)
        prediction.finish()

    def end_evaluation(self, summary: Fields, leaderboard: Fields | None = None) -> None:
        # Our means weigh examples equally and carry intervals, and Weave's own do neither.
        self.evaluation.log_summary(summary, auto_summarize=False)
        if leaderboard is None:
            return
        reference = get_ref(self.evaluation._pseudo_evaluation).uri
        columns = [
            boards.LeaderboardColumn(evaluation_object_ref=reference, scorer_name=score, summary_metric_path=part)
            for index, score in enumerate(leaderboard["scores"])
            for part in (("mean", "low", "high") if index == 0 else ("mean",))
        ]
        weave.publish(boards.Leaderboard(name=leaderboard["name"], columns=columns))

    def flush(self) -> None:
        self.client.flush()
        if self.failures.messages:
            raise RuntimeError("\n".join(self.failures.messages[:3]))
