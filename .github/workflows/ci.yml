name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    # The steps install from Debian 12. Tests of namespaces, seccomp and peer copy need the privileges.
    container:
      image: rust:1.95-bookworm
      options: --init --privileged
    steps:
      - uses: actions/checkout@v4
        with:
          # The release guard builds the released commit.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: rustup component add clippy rustfmt
      - run: .ci/run
