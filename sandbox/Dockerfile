# An image for tasks whose solutions or tests need numpy or sympy:
#   docker build -t grpo-env-science sandbox
#   GRPO_ENV_IMAGE=grpo-env-science grpo-env train ...
ARG BASE=python:3.12-slim
FROM ${BASE}
RUN python3 -m pip install --no-cache-dir "numpy>=2,<3" "sympy>=1.13,<2"
