# Two control planes, two proxies and three renderers, on PostgreSQL and Redis.
# docs/deploy.md says how to build the image, and which variables to set.
name: prerender-cluster

x-every-role: &every-role
  PRERENDER_SITE: ${SITE:?the public URL of the site}
  PRERENDER_ORIGIN: ${ORIGIN:?the address that serves the site}
  PRERENDER_SERVE__ON_MISS: auto
  PRERENDER_CONTROL__ADDRESS: control-a:50051,control-b:50051

x-stores: &stores
  PRERENDER_STORE__URL: postgresql://prerender:${DATABASE_PASSWORD:?try openssl rand -hex 16}@postgres/prerender
  PRERENDER_REDIS__URL: redis://redis:6379/0
  PRERENDER_NEGATIVE__REPLICATE: "true"

x-role: &role
  image: prerender-proxy
  pull_policy: never
  tmpfs: [/tmp]
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 60s

x-control: &control
  <<: *role
  command: [control]
  environment:
    <<: [*every-role, *stores]
    PRERENDER_TOKEN: ${PRERENDER_TOKEN:?try openssl rand -hex 32}
    PRERENDER_CONTROL__LISTEN: 0.0.0.0:50051
    PRERENDER_CONSOLE__LISTEN: 0.0.0.0:8081
  networks: [default, stores]
  depends_on:
    postgres: {condition: service_healthy}

x-proxy: &proxy
  <<: *role
  command: [proxy]
  environment:
    <<: [*every-role, *stores]
    PRERENDER_TOKEN: ${PROXY_TOKEN:?what prerender token proxy prints}
    # A server on this machine reaches us from Docker's own networks.
    PRERENDER_PROXY__TRUSTED_PROXIES: "[${TRUSTED_PROXIES-172.16.0.0/12, 192.168.0.0/16}]"
  networks: [default, stores]

services:
  control-a:
    <<: *control
    ports: ["127.0.0.1:8081:8081"]
  control-b: *control
  proxy-a:
    <<: *proxy
    ports: ["127.0.0.1:8080:8080"]
  proxy-b:
    <<: *proxy
    ports: ["127.0.0.1:8082:8080"]
  # It runs other people's scripts, so it can neither reach the stores nor act as an admin.
  renderer:
    <<: *role
    command: [renderer]
    environment:
      <<: *every-role
      PRERENDER_TOKEN: ${RENDERER_TOKEN:?what prerender token renderer prints}
    deploy:
      replicas: 3
      resources:
        limits: {cpus: "2", memory: 3G}

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: prerender
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prerender]
      interval: 2s
      retries: 30
    networks: [stores]
    restart: unless-stopped
  redis:
    image: redis:7
    # Everything in it can be learned again.
    command: [redis-server, --save, "", --maxmemory, 256mb, --maxmemory-policy, allkeys-lru]
    networks: [stores]
    restart: unless-stopped

networks:
  stores: {internal: true}

volumes:
  postgres:
