"""Seconds a step, peak memory and time to a held-out accuracy: grpo-env and TRL, in turn, on one machine.

Both get the same model, prompts in the same order, reward, group size, token budget, objective, precision and threads.
"""

import argparse
import itertools
import json
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import workloads

import grpo_env

EVAL_EVERY, EVAL_TASKS, GPU_STEPS = 5, 100, 4


def train_trl(model: str, env: grpo_env.Environment, settings: dict[str, Any], tokenizer: Any) -> None:
    import datasets
    import torch
    import transformers
    import trl

    from grpo_env.evals.evaluation import evaluation_tasks

    config = grpo_env.GRPOConfig(**settings)
    rows = config.prompts_per_step * config.group_size
    has_gpu, has_tools = torch.cuda.is_available(), not env.is_single_turn
    is_agent_sized = config.cut_off == "score"  # there one row fills a pass, and more only take memory
    micro_batch = ARGS.trl_micro_batch or (rows if has_gpu else 1 if is_agent_sized else rows // 4)
    tasks = itertools.islice(env.stream(config.seed), config.steps * config.prompts_per_step)
    data = datasets.Dataset.from_list([{"prompt": env.messages(task), "answer": task.answer} for task in tasks])
    rubric = grpo_env.to_trl(env.rubric)
    seconds: Counter[str] = Counter()
    steps: list[dict[str, Any]] = []

    def timed(phase: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **options: Any) -> Any:
            started = time.perf_counter()
            result = function(*args, **options)
            seconds[phase] += time.perf_counter() - started
            return result

        return call

    def reward(completion_ids: list[list[int]], **columns: Any) -> list[float | None]:
        scores = timed("score", rubric)(**columns)
        seconds_so_far = {phase: round(value, 1) for phase, value in seconds.items()}
        print(f"{sum(map(len, completion_ids)):,} tokens after the prompts; {seconds_so_far}", file=sys.stderr)
        if config.cut_off == "score":
            return scores
        return [s if ids[-1] == tokenizer.eos_token_id else 0.0 for s, ids in zip(scores, completion_ids, strict=True)]

    @torch.no_grad()
    def accuracy(policy: Any) -> float:
        right = 0
        held_out = evaluation_tasks(env, config.eval_tasks, "held-out", in_training=True)
        for batch in (held_out[start : start + rows] for start in range(0, len(held_out), rows)):
            chats = [env.messages(task) for task in batch]
            options = {"add_generation_prompt": True, "padding": True, "return_tensors": "pt"}
            prompts = tokenizer.apply_chat_template(chats, tokenizer_kwargs={"padding_side": "left"}, **options)
            ids = policy.generate(**prompts.to(policy.device), max_new_tokens=config.max_new_tokens, do_sample=False)
            ids = ids[:, prompts["input_ids"].shape[1] :]
            rewards = env.score(tokenizer.batch_decode(ids, skip_special_tokens=True), batch)
            right += sum(r.correct and tokenizer.eos_token_id in row for r, row in zip(rewards, ids, strict=True))
        return right / len(held_out)

    class Clock(transformers.TrainerCallback):
        def on_step_begin(self, *_: Any, **__: Any) -> None:
            seconds.clear()
            self.started = time.perf_counter()

        def on_step_end(self, args: Any, state: Any, control: Any, model: Any, **_: Any) -> None:
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            total = time.perf_counter() - self.started
            seconds.update(update=total - seconds.total(), step=total)
            steps.append({"step": state.global_step, **{f"time/{phase}": seconds[phase] for phase in workloads.PHASES}})
            reached = any(step.get("eval/accuracy", 0) >= ARGS.accuracy for step in steps)
            if config.eval_tasks and state.global_step % EVAL_EVERY == 0 and not reached:
                steps[-1]["eval/accuracy"] = accuracy(model)
            print(steps[-1], file=sys.stderr)

    chosen = {"bf16": has_gpu, "activation_checkpointing": False, "per_device_train_batch_size": micro_batch}
    is_faster = is_agent_sized and not has_gpu  # it shares prefixes
    if is_faster if ARGS.trl_continuous_batching is None else ARGS.trl_continuous_batching:
        blocks = 1024 if is_agent_sized else 256  # by default it takes all free memory
        cache = {"num_blocks": blocks, "block_size": 32, "max_batch_tokens": 512}
        chosen |= {"use_transformers_continuous_batching": True, "transformers_continuous_batching_config": cache}
    budget: dict[str, Any] = {"max_completion_length": config.max_new_tokens}
    if has_tools:
        budget = {"max_completion_length": 2048, "generation_kwargs": {"max_new_tokens": config.max_new_tokens}}
        budget["max_tool_calling_iterations"] = workloads.TURNS - 1

        def as_a_call(tokenizer: Any, token_ids: list[int], **_: Any) -> dict[str, Any]:
            text = tokenizer.decode(token_ids, skip_special_tokens=True)
            call = {"type": "function", "function": {"name": "look_up", "arguments": {"query": text}}}
            return {"role": "assistant", "content": text, "tool_calls": [call]}

        import_module("trl.trainer.grpo_trainer").parse_response = as_a_call
    with tempfile.TemporaryDirectory() as folder:
        args = trl.GRPOConfig(
            folder,
            **chosen,
            gradient_accumulation_steps=rows // micro_batch,
            num_generations=config.group_size,
            **budget,
            max_steps=config.steps,
            temperature=config.temperature,
            top_p=config.top_p,
            beta=config.kl_coef,
            use_bias_correction_kl=True,
            loss_type="grpo",
            learning_rate=config.learning_rate,
            lr_scheduler_type="constant",
            seed=config.seed,
            shuffle_dataset=False,
            model_init_kwargs={"dtype": "float32"},
            use_cpu=not has_gpu,
            report_to=[],
            save_strategy="no",
            disable_tqdm=True,
        )
        tools = [workloads.look_up] if has_tools else None
        trainer = trl.GRPOTrainer(
            model, reward, args, data, processing_class=tokenizer, callbacks=[Clock()], tools=tools
        )
        trainer._generate = timed("sample", trainer._generate)
        trainer.train()
    workloads.report(steps, version=trl.__version__, settings=chosen)


def run_side(side: str, workload: str) -> None:
    settings = workloads.WORKLOADS[workload] | {
        "eval_tasks": EVAL_TASKS * (workload == "short"),
        "eval_every": EVAL_EVERY,
    }
    settings["steps"] = ARGS.steps or settings["steps"]
    import torch

    if torch.cuda.is_available():
        settings |= {"precision": "auto", "sampler": "auto", "steps": ARGS.steps or GPU_STEPS}
    tokenizer = workloads.tokenizer_for(workload, ARGS.model)
    env = workloads.environment(workload, ARGS.data, tokenizer)
    if side == "trl":
        train_trl(ARGS.model, env, settings, tokenizer)
    else:
        workloads.report(workloads.train_ours(ARGS.model, env, settings, tokenizer))


def save_random_model(folder: Path) -> None:
    """On a GPU it has the shape of a 0.3B model. On a CPU it is tiny, and only shows that this script runs."""
    import torch

    from grpo_env.training.self_test import save_small_model

    shape = {"hidden_size": 1024, "intermediate_size": 3072, "num_hidden_layers": 24, "num_attention_heads": 16}
    save_small_model(folder, max_position_embeddings=4096, **(shape if torch.cuda.is_available() else {}))


def seconds_to_accuracy(result: dict[str, Any]) -> str:
    spent = 0.0
    for step in result["steps"]:
        spent += step.get("time/step", 0.0)
        if step.get("eval/accuracy", 0) >= ARGS.accuracy:
            return f"{spent:.0f} s (step {step['step']})"
    return "not reached"


def compare(workload: str) -> None:
    results = {
        side: workloads.in_own_process(__file__, *sys.argv[1:], "--model", ARGS.model, "--side", side, workload)
        for side in ("ours", "trl")
    }
    ours, theirs = results.values()
    print(f"\n{workload}: TRL {theirs['version']} with {theirs['settings']}, {theirs['threads']} threads")
    print(f"{'':6}" + "".join(f"{phase:>9}" for phase in workloads.PHASES) + "  peak GB")
    for side, result in results.items():
        cells = "".join(f"{workloads.mean_seconds(result, phase):9.2f}" for phase in workloads.PHASES)
        print(f"{side:6}{cells}{result['peak_gb']:9.2f}")
    for count in sorted({min(10, len(theirs["steps"])), len(theirs["steps"])}):
        ratio = workloads.mean_seconds(theirs, "step", count) / workloads.mean_seconds(ours, "step", count)
        print(f"the first {count} steps: {ratio:.2f}× as fast")
    last = ours["steps"][-1]
    sampled, updated = (
        last["length/mean"] * last["rollouts"] / last["time/sample"],
        last["update/tokens"] / last["time/update"],
    )
    print(f"ours, in tokens a second: {sampled:,.0f} sampled, and {updated:,.0f} in the update")
    print(f"peak memory: {ours['peak_gb'] / theirs['peak_gb']:.2f} of TRL's", flush=True)
    if workload == "short":
        print(f"to accuracy {ARGS.accuracy}: ours {seconds_to_accuracy(ours)}, TRL {seconds_to_accuracy(theirs)}")
    print(json.dumps(results), file=sys.stderr)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", action="append", choices=workloads.WORKLOADS, help="default: all")
    parser.add_argument("--data", type=Path, help="a folder with math/gsm8k_train.jsonl; default: the Hub")
    parser.add_argument("--model", default=workloads.MODEL)
    parser.add_argument("--random-model", action="store_true", help="in place of --model; it needs no download")
    parser.add_argument("--steps", type=int, help="in place of each workload's own number")
    parser.add_argument("--accuracy", type=float, default=0.5, help="the held-out accuracy to time")
    parser.add_argument("--trl-micro-batch", type=int, help="TRL's rows in one pass; default: its fastest on a CPU")
    parser.add_argument(
        "--trl-continuous-batching", action=argparse.BooleanOptionalAction, help="default: where it is faster"
    )
    parser.add_argument("--side", nargs=2, help=argparse.SUPPRESS)
    ARGS = parser.parse_args()
    if ARGS.side:
        run_side(*ARGS.side)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            if ARGS.random_model:
                save_random_model(Path(scratch))
                ARGS.model = scratch
            for name in ARGS.workload or workloads.WORKLOADS:
                compare(name)
