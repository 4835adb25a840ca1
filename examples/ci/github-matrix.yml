# Every runner runs the whole suite, and a last job lists the tests that ran on none.
name: tests
on: [push, pull_request]

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: cpu, runner: [ubuntu-latest], require: cpu }
          - { name: t4, runner: [self-hosted, t4], require: "cuda('==7.5')" }
          - { name: h100, runner: [self-hosted, h100], require: "cuda('sm_90a', count=2)" }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with: { python-version: "3.15" }
      - run: pip install -e '.[test]'
      - run: pytest --hw-require="${{ matrix.require }}" --hw-json=records/${{ matrix.name }}.json
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: record-${{ matrix.name }}
          path: records/${{ matrix.name }}.json

  coverage:
    needs: test
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with: { python-version: "3.15" }
      - run: pip install -e '.[test]'
      - uses: actions/download-artifact@v8
        with: { pattern: record-*, path: records, merge-multiple: true }
      - run: >-
          hwgate merge records/cpu.json records/t4.json records/h100.json
          --markdown="$GITHUB_STEP_SUMMARY" --html=coverage.html
      - uses: actions/upload-artifact@v7
        if: always()
        with: { name: hardware-coverage, path: coverage.html }
