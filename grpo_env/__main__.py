import sys

from grpo_env.cli import main

sys.exit(main())
