# Every role in one container, on SQLite.
#   export SITE=https://shop.example ORIGIN=http://10.0.0.5:3000 PRERENDER_TOKEN=...
#   docker compose -f deploy/compose/single.yaml up -d
name: prerender

services:
  prerender:
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    image: prerender-proxy
    environment:
      PRERENDER_SITE: ${SITE:?the public URL of the site}
      PRERENDER_ORIGIN: ${ORIGIN:?the address that serves the site}
      PRERENDER_SERVE__ON_MISS: auto
      PRERENDER_TOKEN: ${PRERENDER_TOKEN:?try openssl rand -hex 32}
      PRERENDER_CONSOLE__LISTEN: 0.0.0.0:8081
      # A server on this machine reaches us from Docker's own networks.
      PRERENDER_PROXY__TRUSTED_PROXIES: "[${TRUSTED_PROXIES-172.16.0.0/12, 192.168.0.0/16}]"
    ports:
      - ${LISTEN:-127.0.0.1:8080}:8080
      - 127.0.0.1:8081:8081
    volumes: [data:/data]
    tmpfs: [/tmp]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 60s

volumes:
  data:
