import grpo_env


@grpo_env.verifier
def letters(completion):
    return sum("a" <= char <= "z" for char in completion) / 8
