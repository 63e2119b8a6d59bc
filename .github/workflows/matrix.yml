name: Matrix

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # tox.ini holds the list, so that it is written once.
  environments:
    runs-on: ubuntu-24.04
    outputs:
      names: ${{ steps.list.outputs.names }}
    steps:
      - uses: actions/checkout@v4
      - id: list
        run: |
          names=$(pipx run tox list -d --no-desc | jq --raw-input . | jq --slurp --compact-output .)
          echo "names=$names" >> "$GITHUB_OUTPUT"
        shell: bash  # with pipefail

  test:
    needs: environments
    name: ${{ matrix.environment }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        environment: ${{ fromJSON(needs.environments.outputs.names) }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          # The last is the default.
          python-version: |
            3.11
            3.13
            3.12
      # Without Java the Spark environments would skip their tests, and pass.
      - if: startsWith(matrix.environment, 'spark')
        uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: 17
      - run: make test ENV=${{ matrix.environment }} HEDGEROW_KILLS=20 HEDGEROW_HOSTS=1 HEDGEROW_NODE=1
