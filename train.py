"""The same as `grpo-env train`."""

import sys

from grpo_env.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
