"""How many flawed rewards the audit fails, and how many sound ones.

The file must have `CASES`, which gives each verifier's kind of task and None if it is sound, and `tasks(kind)`.
"""

import argparse
import runpy
import time

import grpo_env


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="such as DATA/rewards/flawed.py")
    path = parser.parse_args().file
    rewards, failed, slowest = runpy.run_path(path), {True: [], False: []}, 0.0
    for name, (kind, exploit) in rewards["CASES"].items():
        started = time.perf_counter()
        with grpo_env.make(rewards["tasks"](kind), verifier=name, plugin=path) as env:
            failures = grpo_env.audit(env).failures
        slowest = max(slowest, time.perf_counter() - started)
        failed[exploit is not None].append(bool(failures))
        mark = "" if bool(failures) == (exploit is not None) else "WRONG"
        print(f"{mark:6}{name:28}{'; '.join(check.summary.partition(':')[0][:40] for check in failures)}", flush=True)
    for label, results in (("flawed", failed[True]), ("sound", failed[False])):
        print(f"{sum(results)} of {len(results)} {label} rewards fail the audit")
    print(f"the slowest took {slowest:.0f} s")


if __name__ == "__main__":
    main()
