# Airflow, MLflow and Forewarn in one image, for docker-compose.yml.
ARG BASE=python:3.11.14-slim-bookworm
FROM $BASE

RUN apt-get update && apt-get install --yes --no-install-recommends curl git libgomp1 && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 50000 forewarn && install -d -m 1777 /logs
WORKDIR /opt/forewarn

# PyTorch's build: `cpu`, or one for a GPU such as `cu130`, which adds 3 GB. If empty, it is the package index's own.
ARG TORCH=cpu
COPY constraints.txt pyproject.toml ./
RUN pip install --no-cache-dir --constraint constraints.txt hatchling uv \
    && uv pip install --system --no-cache --compile-bytecode ${TORCH:+--torch-backend "$TORCH"} \
       --constraint constraints.txt --requirement pyproject.toml --extra fleet

# An edit to the source repeats only what follows, which needs no network.
COPY . .
RUN pip install --no-cache-dir --no-index --no-deps --no-build-isolation . && chmod -R a+rX .

USER forewarn
WORKDIR /tmp
