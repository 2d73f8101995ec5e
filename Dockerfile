# Airflow, MLflow and Forewarn in one image, for docker-compose.yml.
FROM python:3.11.14-slim-bookworm

# An index with PyTorch's CPU build saves 3 GB where there is no GPU.
ARG PIP_EXTRA_INDEX_URL
WORKDIR /opt/forewarn
RUN apt-get update && apt-get install --yes --no-install-recommends curl git libgomp1 && rm -rf /var/lib/apt/lists/*
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt ".[fleet]" && chmod -R a+rX . && useradd --uid 50000 forewarn

USER forewarn
WORKDIR /tmp
