# All jobs start at once. On a pull request, each leaves out what the cheaper runners passed in
# main's last full run. Save this as tests.yml, and start it once by hand so that there is one.
name: tests in parallel
on:
  pull_request:
  workflow_dispatch:
  schedule: [{ cron: "0 3 * * *" }]
permissions: { contents: read, actions: read }

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: t4, require: "cuda('==7.5')", cheaper: "" }
          - { name: l4, require: "cuda('==8.9')", cheaper: main/record-t4/t4.json }
          - name: h100
            require: cuda('==9.0')
            cheaper: main/record-t4/t4.json,main/record-l4/l4.json
    runs-on: [self-hosted, "${{ matrix.name }}"]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with: { python-version: "3.15" }
      - run: pip install -e '.[test]'
      - if: github.event_name == 'pull_request' && matrix.cheaper
        env: { GH_TOKEN: "${{ github.token }}" }
        # The branch alone would also match a pull request from a fork's own main.
        run: |
          last=$(for event in schedule workflow_dispatch; do
              gh run list --workflow=tests.yml --branch=main --event="$event" --status=success \
                  --limit=1 --json=databaseId --jq='.[].databaseId'
          done | sort -n | tail -1)
          gh run download "${last:?main has no full run yet}" --pattern='record-*' --dir=main
          echo "HWGATE_COVERED_BY=${{ matrix.cheaper }}" >> "$GITHUB_ENV"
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
      - run: hwgate merge records/t4.json records/l4.json records/h100.json
