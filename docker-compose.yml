# Redis and PostgreSQL listen only on sockets in volumes that Charloom's containers share.
# They have no network, so there is no password to choose or to leak.

x-charloom: &charloom
  build: .
  pull_policy: build # or an image from before an upgrade, or for another device, would be reused
  init: true
  restart: unless-stopped
  environment:
    CHARLOOM_TOKEN: ${CHARLOOM_TOKEN:-}
    CHARLOOM_ALLOWED_HOSTS: api,${CHARLOOM_ALLOWED_HOSTS:-}
    CHARLOOM_THREADS: ${CHARLOOM_THREADS:-}
    CHARLOOM_BROKER_URL: redis+socket:///run/redis/redis.sock
    CHARLOOM_DATABASE_URL: postgresql+psycopg://charloom@/charloom?host=/run/postgresql
  volumes:
    - data:/data
    - redis-socket:/run/redis
    - postgres-socket:/run/postgresql
  depends_on:
    redis: { condition: service_healthy }
    postgres: { condition: service_healthy }

services:
  api:
    <<: *charloom
    command: [charloom, serve, --host, 0.0.0.0]
    ports: ["127.0.0.1:${CHARLOOM_PORT:-8000}:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health')"]
      interval: 10s
      start_period: 60s

  worker:
    <<: *charloom
    command: [charloom, worker]
    stop_grace_period: 60s # to save the running job
    healthcheck:
      test: [CMD, python, -P, -m, workers.health]
      interval: 30s
      start_period: 60s

  redis:
    image: redis:7-alpine
    user: redis
    restart: unless-stopped
    network_mode: none
    # Nothing is saved: a lost wake-up is sent again.
    command: [redis-server, --port, "0", --unixsocket, /data/redis.sock, --unixsocketperm, "777", --save, ""]
    volumes: ["redis-socket:/data"]
    healthcheck:
      test: [CMD, redis-cli, -s, /data/redis.sock, ping]
      interval: 5s

  postgres:
    image: postgres:15
    user: postgres
    restart: unless-stopped
    network_mode: none
    environment:
      POSTGRES_USER: charloom
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - database:/var/lib/postgresql/data
      - postgres-socket:/var/run/postgresql
    healthcheck:
      # Over TCP, which the server that sets up a new database does not answer.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, charloom]
      interval: 5s
      start_period: 60s

volumes:
  data:
  database:
  postgres-socket:
  redis-socket:
