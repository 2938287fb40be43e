name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

# A newer push to a pull request replaces its run. Runs on main are left to finish.
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt

      # `make test` installs this only as root, and without it the pooler tests would be skipped.
      # It needs no root for the rest: it uses the PostgreSQL and the Chromium that it finds, or else downloads them.
      - name: Install PgBouncer
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq --no-install-recommends pgbouncer

      - name: Lint and test
        run: .ci/run
