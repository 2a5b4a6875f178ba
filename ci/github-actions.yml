# Copy this to .github/workflows/conformance.yml in your backend's repository.
# It expects `pip install .` to bring in tensor-conformance, and your backend to be named in pyproject.toml.
name: conformance

on:
  pull_request:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  conformance:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        shard: ["1/2", "2/2"]  # written out, so that another axis can be added beside it
    env:
      # A pull request should fail for its own changes alone. The nightly run looks for new bugs.
      SEED: ${{ github.event_name == 'pull_request' && '0' || 'random' }}
      PROFILE: ${{ github.event_name == 'pull_request' && 'ci' || 'deep' }}
      SHARD: ${{ matrix.shard }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install a software Vulkan driver (drop this if your backend needs none)
        run: sudo apt-get update && sudo apt-get install --yes libvulkan1 mesa-vulkan-drivers
      - run: pip install .
      - name: Keep compiled shaders for the next run (drop this too)
        uses: actions/cache@v4
        with:
          path: |
            ~/.cache/tensor-conformance
            ~/.cache/mesa_shader_cache*
          key: conformance-shaders-${{ strategy.job-index }}-${{ github.run_id }}
          restore-keys: conformance-shaders-${{ strategy.job-index }}-
      - name: Run the suite
        # A cancelled job signals only the step's own process. With `exec` that is the suite, which then writes its reports.
        run: >
          exec conformance run --profile "$PROFILE" --seed "$SEED" --shard "$SHARD" --time 3000 -n 2 --min-coverage 80
          --save report/cases --junit report/junit.xml --html report/report.html --markdown report/summary.md
      - name: Show the summary
        if: always()
        run: cat report/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: conformance-${{ strategy.job-index }}
          path: report

  fuzz:
    if: github.event_name != 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install a software Vulkan driver (drop this if your backend needs none)
        run: sudo apt-get update && sudo apt-get install --yes libvulkan1 mesa-vulkan-drivers
      - run: pip install .
      # Restored and saved apart, since actions/cache alone would save nothing on a night that finds a bug.
      - uses: actions/cache/restore@v4
        with:
          path: .conformance-fuzz
          key: conformance-fuzz-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: conformance-fuzz-
      - name: Go on with last night's search
        run: >
          exec conformance fuzz --seed random --time 3000 -n "$(nproc)" --min-coverage 80
          --save report/cases --junit report/junit.xml --html report/report.html --markdown report/summary.md
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: .conformance-fuzz
          key: conformance-fuzz-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Show the summary
        if: always()
        run: cat report/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: conformance-fuzz
          path: report
