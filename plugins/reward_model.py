"""The `reward_model` verifier."""

import math
import os
from collections.abc import Sequence
from typing import Any

from grpo_env import InputError, Task, Verdict, verifier
from grpo_env.plugin_api import as_messages, describe, unknown


@verifier(in_host=True)
class RewardModel:
    """The score of any Hugging Face sequence classifier: its one logit, or the probability of `label` (the last).

    A model with a chat template reads the conversation. Others read the completion, after the prompt if `with_prompt`.
    """

    def __init__(
        self, model: str, label: str | None = None, with_prompt: bool = False, batch_size: int = 16, device: str = "cpu"
    ) -> None:
        import transformers

        if device == "cuda":  # under torchrun, each process has a GPU of its own
            device = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
        try:
            self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(model, truncation_side="left")
            self._model: Any = transformers.AutoModelForSequenceClassification.from_pretrained(model).to(device).eval()
        except Exception as error:
            raise InputError(
                f"cannot load the reward model {model!r}: {describe(error).splitlines()[0][:200]}"
            ) from error
        config = self._model.config
        if not any("Classification" in name or "Reward" in name for name in config.architectures or ["Classification"]):
            raise InputError(
                f"{model} is not a sequence classifier, so its scores would be random. Choose one that is."
            )
        labels = {name: index for index, name in config.id2label.items()}
        if label is not None and label not in labels:
            raise unknown("label", label, labels)
        self._label = labels[label] if label else config.num_labels - 1
        self._with_prompt = with_prompt
        self._batch_size = max(1, batch_size) if self._tokenizer.pad_token and config.pad_token_id is not None else 1
        self._longest = min(
            self._tokenizer.model_max_length, getattr(config, "max_position_embeddings", None) or 1 << 20
        )

    def score_batch(self, completions: Sequence[str], tasks: Sequence[Task]) -> list[Verdict]:
        texts = [self._text(completion, task) for completion, task in zip(completions, tasks, strict=True)]
        order = sorted(range(len(texts)), key=lambda at: len(texts[at]))  # neighbours pad little
        scores: dict[int, float] = {}
        for places in (order[start : start + self._batch_size] for start in range(0, len(order), self._batch_size)):
            scores.update(zip(places, self._scores([texts[at] for at in places]), strict=True))
        name = self._model.config.id2label[self._label]
        return [Verdict(scores[at], f"{name}: {scores[at]:.3f}") for at in range(len(texts))]

    def _scores(self, texts: list[str]) -> list[float]:
        """A text too long for the model is read in pieces and gets the lowest score, so that no part goes unread."""
        pieces = self._tokenizer(
            texts,
            add_special_tokens=not self._tokenizer.chat_template,
            truncation=True,
            max_length=self._longest,
            return_overflowing_tokens=True,
        )
        scores = [math.inf] * len(texts)
        for start in range(0, len(pieces["input_ids"]), self._batch_size):
            batch = slice(start, start + self._batch_size)
            owners = pieces["overflow_to_sample_mapping"][batch]
            for owner, score in zip(owners, self._classify(pieces["input_ids"][batch]), strict=True):
                scores[owner] = min(scores[owner], score)
        return scores

    def _classify(self, token_ids: list[list[int]]) -> list[float]:
        import torch

        batch = self._tokenizer.pad({"input_ids": token_ids}, padding=len(token_ids) > 1, return_tensors="pt")
        with torch.no_grad():
            logits = self._model(**batch.to(self._model.device)).logits.float()
        return list((logits.softmax(-1) if logits.shape[1] > 1 else logits)[:, self._label].tolist())

    def _text(self, completion: str, task: Task) -> str:
        if not self._tokenizer.chat_template:
            return f"{task.text}\n\n{completion}" if self._with_prompt else completion
        prompt = as_messages(task.prompt)
        return str(
            self._tokenizer.apply_chat_template([*prompt, {"role": "assistant", "content": completion}], tokenize=False)
        )
