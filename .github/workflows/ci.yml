name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: ${{ matrix.command }} on Debian ${{ matrix.debian }}
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - {debian: 12, command: tools/test all}
          - {debian: 12, command: tools/fuzz 5}
          - {debian: 12, command: tools/lint}
          - {debian: 13, command: tools/demo}
          - {debian: 13, command: tools/test}
    container:
      image: debian:${{ matrix.debian }}
      # The tests make namespaces, and leave orphans that something must reap.
      options: --privileged --init
    steps:
      - name: Install Git, so that the checkout is a repository
        run: |
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends ca-certificates git
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
      - run: ${{ matrix.command }}

  action:
    name: The action, as another project uses it
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    container: debian:13
    steps:
      - uses: actions/checkout@v4
      - run: apt-get update -qq && apt-get install -y -qq --no-install-recommends ibverbs-utils
      - uses: ./.github/actions/setup
        with:
          options: --link roce
          run: ibv_devinfo | grep PORT_ACTIVE
