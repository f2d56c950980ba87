"""One small reader for each schema in which code tasks are published.

A reader takes a `Task`, and returns a `CodeTask` if the row is in its schema and None if it is not. It raises
`ValueError` for a row of its own that is broken. They register through the `grpo_env_readers` hook, as yours can.
Start at `own.py`. `cells.py` decodes columns, and `cases.py` the lists of tests that several sets share. This package
imports only the rest of `plugins.code`, and runs nothing.
"""

from grpo_env.plugins.code.readers import contests, nested, own, unit_tests

READERS = {
    reader.__name__: reader
    for reader in (
        contests.code_contests,
        contests.codeforces,
        contests.livecodebench,
        unit_tests.leetcode,
        contests.apps,
        nested.verification_info,
        nested.verl,
        nested.nemo_gym,
        nested.sandbox_fusion,
        unit_tests.multipl_e,
        nested.deepcoder,
        unit_tests.bigcodebench,
        unit_tests.mbpp_plus,
        own.asserts,
        own.cases,
        own.humaneval,
        unit_tests.kodcode,
        unit_tests.acecode,
        unit_tests.opencodeinstruct,
    )
}
