# Start everything and print a first API key:  docker compose run --rm key
# More workers:                                docker compose up -d --scale worker=4
name: elman

x-elman: &elman
  build: .
  environment:
    ELMAN_DATABASE_URL: postgresql://elman@/elman?host=/postgres
  env_file:
    - path: .env
      required: false
  volumes:
    - kernels:/kernels
    - socket:/postgres
  read_only: true
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s
  logging: &logging
    driver: local
  depends_on:
    migrate:
      condition: service_completed_successfully

services:
  # It has no network, and so no password: only a container that mounts the volume `socket` can reach it.
  postgres:
    image: docker.io/library/postgres:17
    command: [postgres, -c, listen_addresses=127.0.0.1]
    network_mode: none
    environment:
      POSTGRES_USER: elman
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - postgres:/var/lib/postgresql/data
      - socket:/var/run/postgresql
    shm_size: 256mb
    healthcheck:
      # Over TCP, which the temporary server of the first start does not listen on.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, elman]
      interval: 3s
      start_period: 60s
    restart: unless-stopped
    logging: *logging

  migrate:
    <<: *elman
    command: [elman, migrate]
    depends_on:
      postgres:
        condition: service_healthy

  api:
    <<: *elman
    command: [elman, serve, --host, 0.0.0.0, --port, "8000", --workers, "0"]
    ports:
      - 127.0.0.1:${ELMAN_PORT:-8000}:8000
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

  worker:
    <<: *elman
    command: [elman, worker]
    # The API keeps its share of the processor however many workers there are.
    cpu_shares: 256
    healthcheck:
      test: [CMD, elman, worker, --check]
      interval: 30s
      start_period: 120s
    restart: unless-stopped

  key:
    <<: *elman
    profiles: [tools]
    command: [elman, keys, create, first, --scope, admin]
    # The key goes to the terminal alone.
    logging:
      driver: none
    depends_on:
      api:
        condition: service_healthy
      worker:
        condition: service_started

volumes:
  postgres:
  socket:
  kernels:
