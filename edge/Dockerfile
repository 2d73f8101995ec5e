# docker build -t forewarn-edge edge
FROM python:3.11.14-slim-bookworm
# Such as "[s3,opcua,webhooks]".
ARG EXTRAS
COPY . /source
RUN pip install --no-cache-dir "/source$EXTRAS" && useradd --system forewarn && install -d -o forewarn /device
USER forewarn
WORKDIR /device
VOLUME /device
ENTRYPOINT ["forewarn-edge"]
CMD ["run"]
