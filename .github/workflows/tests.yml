name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  packages:
    name: Packaged servers, lint, types and the manual
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - run: .ci/run
      - uses: actions/upload-artifact@v4
        with:
          name: manual
          path: build/site

  # Each job runs the whole suite with one server in its vendor's image, and the others from packages.
  containers:
    name: ${{ matrix.server }} ${{ matrix.version }} ${{ matrix.licence }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - server: opensearch2
          - server: opensearch3
          - { server: elasticsearch, version: 8.19.21, licence: trial }
          - { server: elasticsearch, version: 8.19.21, licence: basic }
          - { server: elasticsearch, version: 9.2.6, licence: trial }
          - { server: elasticsearch, version: 9.2.6, licence: basic }
          - server: milvus_server
          - server: doris
          - { server: postgresql, version: "14" }
          - { server: postgresql, version: "18" }
    env:
      HYBRIDSEARCHER_TEST_CONTAINERS: ${{ matrix.server }}
      ELASTICSEARCH_VERSION: ${{ matrix.server == 'elasticsearch' && matrix.version || '' }}
      POSTGRESQL_VERSION: ${{ matrix.server == 'postgresql' && matrix.version || '' }}
      ELASTICSEARCH_LICENCE: ${{ matrix.licence }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - run: python scripts/test.py -ra
