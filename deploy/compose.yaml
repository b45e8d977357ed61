# A cluster of three servers, which take clients on 127.0.0.1:6379, 6380 and 6381.
#
#   printf 'NEXTID_CLUSTER_SECRET=%s\nNEXTID_REQUIREPASS=choose-one\n' "$(openssl rand -hex 32)" > deploy/.env
#   docker compose -f deploy/compose.yaml up --build
name: nextid

x-nextid: &nextid
  build: ..
  restart: unless-stopped
  stop_grace_period: 30s
  environment:
    NEXTID_CLUSTER: nextid1:7379,nextid2:7379,nextid3:7379
    NEXTID_CLUSTER_SECRET: ${NEXTID_CLUSTER_SECRET:?make a secret for the servers}
    NEXTID_REQUIREPASS: ${NEXTID_REQUIREPASS:?choose a password}
    NEXTID_SHUTDOWN_DELAY: 3s

services:
  nextid1: {<<: *nextid, ports: ["127.0.0.1:6379:6379"], volumes: ["nextid1:/data"]}
  nextid2: {<<: *nextid, ports: ["127.0.0.1:6380:6379"], volumes: ["nextid2:/data"]}
  nextid3: {<<: *nextid, ports: ["127.0.0.1:6381:6379"], volumes: ["nextid3:/data"]}

volumes: {nextid1: {}, nextid2: {}, nextid3: {}}
