# docker build -t forewarn-edge edge
ARG BASE=python:3.11.14-slim-bookworm
FROM $BASE
# Such as "[s3,opcua,webhooks]".
ARG EXTRAS
# First an empty package, for its dependencies. An edit to the source repeats only what follows, which needs no network.
COPY pyproject.toml /source/
COPY src/forewarn_edge/__init__.py /source/src/forewarn_edge/
RUN pip install --no-cache-dir hatchling "/source$EXTRAS" && useradd --system forewarn && install -d -o forewarn /device
COPY src /source/src
RUN pip install --no-cache-dir --no-index --no-deps --no-build-isolation --force-reinstall /source
USER forewarn
WORKDIR /device
VOLUME /device
ENTRYPOINT ["forewarn-edge"]
CMD ["run"]
