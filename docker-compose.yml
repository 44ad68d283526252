# The test bed's two servers, set up as internal/testbed sets up its own.
# "make test-compose" starts them, runs the suite and removes them.
# The STATELOCK_* variables below override the ports and credentials.
name: statelock-test

services:
  minio:
    build: scripts/minio
    platform: linux/amd64 # The one platform on which the pinned build is tested.
    command: [minio, server, --address, "0.0.0.0:9000", /tmp/data]
    environment:
      MINIO_ROOT_USER: ${STATELOCK_TEST_ACCESS_KEY:-statelock}
      MINIO_ROOT_PASSWORD: ${STATELOCK_TEST_SECRET_KEY:-statelock-test-secret}
      MINIO_SITE_REGION: us-east-1
      MINIO_KMS_SECRET_KEY: statelock-test-key:c3RhdGVsb2NrLXRlc3Qta2V5LW9mLTMyLWJ5dGVzLiE=
      MINIO_UPDATE: "off"
      MINIO_BROWSER: "off"
      MINIO_SYNC_BOOT: "on"
      MC_HOST_local: http://127.0.0.1:9000
    ports:
      - 127.0.0.1:${STATELOCK_MINIO_PORT:-9000}:9000
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 2s
      timeout: 5s
      retries: 60

  dynalite:
    build: scripts/dynalite
    init: true
    volumes:
      - ./internal/testbed/survive-aborts.cjs:/preload.cjs:ro
    command: >-
      node --require=/preload.cjs node_modules/dynalite/cli.js --host 0.0.0.0 --port 4567
      --createTableMs 0 --deleteTableMs 0 --updateTableMs 0
    ports:
      - 127.0.0.1:${STATELOCK_DYNALITE_PORT:-4567}:4567
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:4567').then(r => process.exit(r.ok ? 0 : 1))"]
      interval: 2s
      timeout: 5s
      retries: 60
