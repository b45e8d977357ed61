# Keeps the links and jobs of compose.yaml's cluster in PostgreSQL.
#
#   printf 'POSTGRES_PASSWORD=%s\n' "$(openssl rand -hex 16)" >> deploy/.env
#   docker compose -f deploy/compose.yaml -f deploy/compose-postgres.yaml up --build
x-nextid: &nextid
  environment:
    NEXTID_POSTGRES: postgres://nextid@postgres/nextid
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for PostgreSQL}

services:
  nextid1: *nextid
  nextid2: *nextid
  nextid3: *nextid

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: nextid
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]

volumes: {postgres: {}}
