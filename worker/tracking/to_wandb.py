"""Runs, tables and artifacts, through the wandb package."""

import json
from pathlib import Path
from typing import Any

import wandb

Fields = dict[str, Any]

FINISH_SECONDS = 1500


class Sender:
    def open(self, folder: str, config: Fields, **identity: str) -> str | None:
        # This process only reports on the run, so its machine, code and output say nothing about it.
        settings = wandb.Settings(
            console="off",
            disable_code=True,
            disable_git=True,
            save_code=False,
            x_disable_meta=True,
            x_disable_stats=True,
            x_disable_machine_info=True,
            x_save_requirements=False,
            finish_timeout=FINISH_SECONDS,
            finish_timeout_raises=True,
        )
        self.run = wandb.init(
            dir=folder, config=config, resume="allow", allow_val_change=True, settings=settings, **identity
        )
        for prefix in ("train", "val", "guard"):
            self.run.define_metric(f"{prefix}/*", step_metric="step")
        self.run.define_metric("warm/loss", step_metric="warm/step")
        return None if self.run.offline else self.run.url

    def log(self, index: int, values: Fields) -> None:
        self.run.log(values, step=index, commit=True)

    def table(self, key: str, columns: list[str], rows: list[list[Any]], summary: Fields) -> None:
        # In the summary, because a row of the history would take a step that belongs to a later event.
        self.run.summary.update({**summary, key: wandb.Table(columns=columns, data=rows)})

    def dataset(self, name: str, rows: list[Any], metadata: Fields, origin: str | None = None) -> None:
        if origin and not self.run.offline:
            self.run.use_artifact(origin)
            return
        artifact = wandb.Artifact(name, type="dataset", metadata=metadata)
        with artifact.new_file("rows.jsonl", encoding="utf-8") as file:
            file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        # Using it makes it an input of the run, which is the lineage of the run's checkpoints. That needs the server.
        if self.run.offline:
            self.run.log_artifact(artifact)
        else:
            self.run.use_artifact(artifact, aliases=["latest"])

    def checkpoint(self, name: str, paths: list[str], metadata: Fields, aliases: list[str]) -> None:
        artifact = wandb.Artifact(name, type="model", metadata=metadata)
        try:
            for path in paths:
                artifact.add_file(path)
        except (OSError, ValueError):
            # A live run discards its older checkpoints.
            if all(Path(path).exists() for path in paths):
                raise
            return
        self.run.log_artifact(artifact, aliases=aliases)

    def close(self, summary: Fields, failed: bool) -> None:
        self.run.summary.update(summary)
        self.run.finish(exit_code=int(failed))

    def find_artifact(self, name: str) -> str:
        self.artifact = found = wandb.Api().artifact(name)
        return f"{found.entity}/{found.project}/{found.name.split(':')[0]}:{found.version}"

    def download_artifact(self, folder: str) -> None:
        self.artifact.download(root=folder, skip_cache=True)
