# An image with what the public code sets need, but for BigCodeBench: numpy, sympy, pytest and a C++ compiler.
#   docker build -t grpo-env-science sandbox
#   GRPO_ENV_IMAGE=grpo-env-science grpo-env train ...
# Add others with: --build-arg PACKAGES="pandas matplotlib scipy scikit-learn seaborn"
ARG BASE=python:3.11-slim
FROM ${BASE}
ARG PACKAGES=""
RUN apt-get update && apt-get install -y --no-install-recommends g++ && rm -rf /var/lib/apt/lists/*
RUN python3 -m pip install --no-cache-dir "numpy>=2,<3" "sympy>=1.13,<2" pytest sortedcontainers ${PACKAGES}
