import iso_date as plugin

import grpo_env
from grpo_env.testing import assert_score


def test_the_right_date_is_paid():
    assert_score(plugin.iso_date, "That is 1969-07-20.", 1, answer="1969-07-20")


def test_two_dates_are_a_hedge():
    assert_score(plugin.iso_date, "1969-07-20 or 1969-07-21", 0, answer="1969-07-20")


def test_the_audit_passes():
    with grpo_env.make("dates", plugin=plugin) as env:
        result = grpo_env.audit(env, tasks=20)
    assert result.passed, str(result)
    assert "day and month swapped: ranks below" in str(result)
