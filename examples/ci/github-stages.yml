# On a pull request, the H100 waits for the T4 and runs only what that has not passed.
# At night it runs everything.
name: tests in stages
on:
  pull_request:
  schedule: [{ cron: "0 3 * * *" }]

jobs:
  t4:
    runs-on: [self-hosted, t4]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with: { python-version: "3.15" }
      - run: pip install -e '.[test]'
      - run: pytest --hw-require=cuda --hw-json=records/t4.json
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: record-t4
          path: records/t4.json

  h100:
    needs: t4
    if: ${{ !cancelled() }}
    runs-on: [self-hosted, h100]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with: { python-version: "3.15" }
      - run: pip install -e '.[test]'
      - uses: actions/download-artifact@v8
        with: { pattern: record-*, path: records, merge-multiple: true }
      - if: github.event_name == 'pull_request'
        run: echo HWGATE_COVERED_BY=records/t4.json >> "$GITHUB_ENV"
      - run: pytest --hw-require="cuda('>=9.0')" --hw-json=records/h100.json
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: record-h100
          path: records/h100.json

  coverage:
    needs: [t4, h100]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with: { python-version: "3.15" }
      - run: pip install -e '.[test]'
      - uses: actions/download-artifact@v8
        with: { pattern: record-*, path: records, merge-multiple: true }
      - run: hwgate merge records/t4.json records/h100.json
