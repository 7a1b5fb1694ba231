name: Tests

on:
  push:
    branches: ["**"]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      CCACHE_MAXSIZE: 1G
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/cache@v5
        with:
          path: ~/.cache/ochre/ccache
          key: tests-${{ hashFiles('environment.yml') }}-${{ github.sha }}
          restore-keys: tests-${{ hashFiles('environment.yml') }}-
      - run: ./test
