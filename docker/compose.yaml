# One node of each engine, for tests and for trying things out:
#
#   docker compose -f docker/compose.yaml up --wait opensearch3
#
# None asks for a password, so every port is bound to loopback. No data outlives a container.
# The test fixtures read this file too (tests/servers/containers.py), and take the first port of a service.
name: hybridsearcher

x-opensearch: &opensearch
  environment:
    discovery.type: single-node
    cluster.routing.allocation.disk.threshold_enabled: "false"
    DISABLE_SECURITY_PLUGIN: "true"
    DISABLE_INSTALL_DEMO_CONFIG: "true"
    OPENSEARCH_JAVA_OPTS: -Xms1g -Xmx1g
  healthcheck:
    test: ["CMD", "curl", "-fsS", "http://localhost:9200/_cluster/health?wait_for_status=yellow&timeout=3s"]
    interval: 5s
    timeout: 5s
    retries: 12
    start_period: 120s

services:
  opensearch2:
    <<: *opensearch
    image: opensearchproject/opensearch:2.19.1
    ports: ["127.0.0.1:9202:9200"]

  opensearch3:
    <<: *opensearch
    image: opensearchproject/opensearch:3.5.0
    ports: ["127.0.0.1:9200:9200"]

  elasticsearch:
    image: elasticsearch:${ELASTICSEARCH_VERSION:-8.19.21}
    ports: ["127.0.0.1:9201:9200"]
    environment:
      discovery.type: single-node
      cluster.routing.allocation.disk.threshold_enabled: "false"
      xpack.security.enabled: "false"
      # A trial unlocks the rrf and linear retrievers. On basic they answer 403.
      xpack.license.self_generated.type: ${ELASTICSEARCH_LICENCE:-trial}
      ES_JAVA_OPTS: -Xms1g -Xmx1g
    healthcheck:
      # The licence can appear later than the cluster does.
      test:
        - CMD-SHELL
        - >-
          curl -fsS 'http://localhost:9200/_cluster/health?wait_for_status=yellow&timeout=3s'
          && curl -fsS http://localhost:9200/_license
      interval: 5s
      timeout: 10s
      retries: 12
      start_period: 120s

  milvus:
    image: milvusdb/milvus:v3.0.5
    command: ["milvus", "run", "standalone"]
    ports: ["127.0.0.1:19530:19530"]
    security_opt: ["seccomp:unconfined"]
    environment:
      DEPLOY_MODE: STANDALONE
      ETCD_USE_EMBED: "true"
      ETCD_DATA_DIR: /var/lib/milvus/etcd
      COMMON_STORAGETYPE: local
    healthcheck:
      test: ["CMD", "curl", "-fsS", "http://localhost:9091/healthz"]
      interval: 5s
      timeout: 10s
      retries: 12
      start_period: 120s

  doris:
    image: apache/doris:all-in-one-4.1.3
    ports: ["127.0.0.1:9030:9030"]
    healthcheck:
      # The image's own check, then the database that the tests use: the image has no hook for making one.
      test:
        - CMD-SHELL
        - /opt/doris-ci/health_check.sh && mysql -h127.0.0.1 -P9030 -uroot -e 'CREATE DATABASE IF NOT EXISTS test'
      interval: 5s
      timeout: 15s
      retries: 12
      start_period: 300s

  postgresql:
    image: pgvector/pgvector:0.8.1-pg${POSTGRESQL_VERSION:-18}
    ports: ["127.0.0.1:5432:5432"]
    environment:
      POSTGRES_HOST_AUTH_METHOD: trust
    healthcheck:
      # Over TCP, which the server that first sets the folder up does not listen on.
      test: ["CMD", "psql", "-h", "127.0.0.1", "-U", "postgres", "-c", "CREATE EXTENSION IF NOT EXISTS vector"]
      interval: 5s
      timeout: 10s
      retries: 12
      start_period: 60s
