# docker build -t forewarn-edge edge
FROM python:3.12-slim-bookworm
COPY . /source
RUN pip install --no-cache-dir /source && useradd --system forewarn && install -d -o forewarn /device
USER forewarn
WORKDIR /device
VOLUME /device
ENTRYPOINT ["forewarn-edge"]
CMD ["run"]
