# The quick tests and the demo on each system. .ci/run has the whole suite, which needs real data.
name: Platforms

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1" # New releases of our dependencies come without a commit of ours.

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  quick:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}, ${{ matrix.resolution }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
        python: ["3.11", "3.14", "3.15"] # 3.14 is the newest for which every extra has wheels.
        include:
          - resolution: highest
          - python: "3.11"
            resolution: lowest-direct
    defaults:
      run:
        shell: bash
    env:
      OMP_NUM_THREADS: "1"
      UV_RESOLUTION: ${{ matrix.resolution }}
      UV_TORCH_BACKEND: cpu
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v7
        with:
          python-version: ${{ matrix.python }}
          activate-environment: true

      - name: Install with no extra
        run: uv pip install .
      - name: Run the demo
        run: python .github/try_demo.py ${{ runner.os == 'Windows' && '--network' || '' }}

      # Without --upgrade, what is installed would stay, even above a lower bound of the tests'.
      - name: Install what the tests need
        run: uv pip install --upgrade --editable ".[test]"
      # With CI set, a test that lacks real data would fail, and not skip.
      - name: Run the quick tests
        run: CI='' pytest --numprocesses 2 --dist loadfile -m "not slow"
        env:
          NEUROJAM_TEST_OLDEST: ${{ matrix.resolution == 'lowest-direct' && '1' || '' }}
