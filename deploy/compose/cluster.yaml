# Two control planes, two proxies and three renderers, on PostgreSQL and Redis.
#   export SITE=... ORIGIN=... PRERENDER_TOKEN=... DATABASE_PASSWORD=$(openssl rand -hex 16)
#   docker compose -f deploy/compose/cluster.yaml up -d --build
name: prerender-cluster

x-settings: &settings
  PRERENDER_SITE: ${SITE:?the public URL of the site}
  PRERENDER_ORIGIN: ${ORIGIN:?the address that serves the site}
  PRERENDER_TOKEN: ${PRERENDER_TOKEN:?try openssl rand -hex 32}
  PRERENDER_STORE__URL: postgresql://prerender:${DATABASE_PASSWORD:?try openssl rand -hex 16}@postgres/prerender
  PRERENDER_REDIS__URL: redis://redis:6379/0
  PRERENDER_NEGATIVE__REPLICATE: "true"
  PRERENDER_CONTROL__LISTEN: 0.0.0.0:50051
  PRERENDER_CONTROL__ADDRESS: control-a:50051,control-b:50051
  PRERENDER_CONSOLE__LISTEN: 0.0.0.0:8081

x-role: &role
  image: prerender-proxy
  pull_policy: never
  environment: *settings
  tmpfs: [/tmp]
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 60s
  depends_on:
    postgres: {condition: service_healthy}

services:
  control-a:
    <<: *role
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    command: [control]
    ports: ["127.0.0.1:8081:8081"]
  control-b:
    <<: *role
    command: [control]
  proxy-a:
    <<: *role
    command: [proxy]
    ports: ["127.0.0.1:8080:8080"]
  proxy-b:
    <<: *role
    command: [proxy]
    ports: ["127.0.0.1:8082:8080"]
  renderer:
    <<: *role
    command: [renderer]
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
    restart: unless-stopped
  redis:
    image: redis:7
    # Everything in it can be learned again.
    command: [redis-server, --save, "", --maxmemory, 256mb, --maxmemory-policy, allkeys-lru]
    restart: unless-stopped

volumes:
  postgres:
