"""The stated limits that keep every verdict quick, and the ways in which reading or comparing can fail."""

LONGEST_COMPLETION = 500_000  # characters
LONGEST_ANSWER = 1500  # characters
DEEPEST_NESTING = 24
MOST_PLUS_MINUS_SIGNS = 4  # in one item
MOST_BITS = 32_768  # in any value, or in its reciprocal: about 9,800 digits
MOST_PRECISION = 4096  # bits added to tell 10^500 + √2 from 10^500 + √3
MOST_WORK = 8000  # arithmetic steps in one comparison, with slow ones counted several times
MOST_SYMBOLIC_NODES = 80


class Unreadable(ValueError):
    """The text is not an answer that we can read."""


class Unsupported(Unreadable):
    """The text may be well formed, in notation that the parser does not know."""


class OverLimit(Unreadable):
    """The answer exceeds a stated limit."""


class OutOfWork(OverLimit):
    """The comparison has used up its steps."""


class Undefined(ArithmeticError):
    """The expression has no value here, such as 0/0."""


class NotNumeric(TypeError):
    """The tree is not something that evaluates to a number."""
