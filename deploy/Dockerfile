# From the top of the repository: docker build -f deploy/Dockerfile -t prerender-proxy .
FROM python:3.13-slim-trixie AS build
WORKDIR /source
COPY requirements.lock .
# The lock also holds the development tools: fetch it all by hash, then install what is needed.
RUN pip download --no-cache-dir --require-hashes --no-deps -r requirements.lock -d /wheels
COPY . .
RUN python -m venv /opt/prerender \
 && /opt/prerender/bin/pip install --no-cache-dir --no-index --find-links /wheels .

FROM python:3.13-slim-trixie
# Unpinned, because Debian keeps only the browser's latest security release.
# hadolint ignore=DL3008
RUN apt-get update \
 && apt-get install -y --no-install-recommends chromium-headless-shell fonts-liberation tini \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --no-create-home --home-dir /tmp prerender \
 && install -d -o prerender -g prerender -m 700 /data
COPY --from=build /opt/prerender /opt/prerender
ENV PATH=/opt/prerender/bin:$PATH
# As defaults, so that a mounted settings file wins. Chromium's sandbox needs user namespaces,
# which a container's default profile denies.
ENV PRERENDER_DEFAULTS="{data: /data, renderer: {sandbox: false}, \
proxy: {listen: '0.0.0.0:8080'}, monitoring: {listen: '0.0.0.0:9100'}}"
USER 10001:10001
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=10s --start-period=60s \
    CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:9100/readyz')"]
# tini reaps the processes that Chromium leaves behind, and passes signals on.
ENTRYPOINT ["tini", "--", "prerender"]
CMD ["up"]
