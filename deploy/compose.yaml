# Three servers on three members of etcd, behind a TCP load balancer on 127.0.0.1:6379.
#
#   NEXTID_REQUIREPASS=choose-one docker compose -f deploy/compose.yaml up --build
name: nextid

x-etcd: &etcd
  image: gcr.io/etcd-development/etcd:v3.6.18
  restart: unless-stopped
  healthcheck:
    test: [CMD, etcdctl, endpoint, health]
    interval: 5s

x-etcd-settings: &etcd-settings
  ETCD_DATA_DIR: /data
  ETCD_LISTEN_CLIENT_URLS: http://0.0.0.0:2379
  ETCD_LISTEN_PEER_URLS: http://0.0.0.0:2380
  ETCD_INITIAL_CLUSTER: etcd1=http://etcd1:2380,etcd2=http://etcd2:2380,etcd3=http://etcd3:2380
  ETCD_AUTO_COMPACTION_MODE: periodic
  ETCD_AUTO_COMPACTION_RETENTION: 5m

x-nextid: &nextid
  build: ..
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    etcd1: {condition: service_healthy}
    etcd2: {condition: service_healthy}
    etcd3: {condition: service_healthy}
  environment:
    NEXTID_ETCD: etcd1:2379,etcd2:2379,etcd3:2379
    NEXTID_REQUIREPASS: ${NEXTID_REQUIREPASS:?choose a password}
    NEXTID_SHUTDOWN_DELAY: 3s

services:
  etcd1:
    <<: *etcd
    volumes: [etcd1:/data]
    environment:
      <<: *etcd-settings
      ETCD_NAME: etcd1
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd1:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: http://etcd1:2380
  etcd2:
    <<: *etcd
    volumes: [etcd2:/data]
    environment:
      <<: *etcd-settings
      ETCD_NAME: etcd2
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd2:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: http://etcd2:2380
  etcd3:
    <<: *etcd
    volumes: [etcd3:/data]
    environment:
      <<: *etcd-settings
      ETCD_NAME: etcd3
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd3:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: http://etcd3:2380

  nextid1: {<<: *nextid, volumes: ["nextid1:/data"]}
  nextid2: {<<: *nextid, volumes: ["nextid2:/data"]}
  nextid3: {<<: *nextid, volumes: ["nextid3:/data"]}

  balancer:
    image: haproxy:3.2
    restart: unless-stopped
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]

volumes: {etcd1: {}, etcd2: {}, etcd3: {}, nextid1: {}, nextid2: {}, nextid3: {}}
