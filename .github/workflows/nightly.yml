name: Nightly

on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  tests:
    uses: ./.github/workflows/tests.yml

  archives:
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    env:
      ROCM_INDEX: ${{ vars.ROCM_INDEX }}
      ROCM_MAJOR: ${{ vars.ROCM_MAJOR }}
    outputs:
      rocm: ${{ steps.package.outputs.rocm }}
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0 # the build's number counts commits
          persist-credentials: false
      - name: Make the archives
        id: package
        run: |
          versions=""
          for system in linux windows; do
            version=$(scripts/fetch_rocm.sh "$system" "$RUNNER_TEMP/rocm")
            ./package "$system" --rocm "$RUNNER_TEMP/rocm"
            rm -rf "$RUNNER_TEMP/rocm"
            versions+="${versions:+, }$version for $system"
          done
          echo "rocm=$versions" >>"$GITHUB_OUTPUT"
      - name: Make the wheel
        run: |
          OCHRE_BUILD=$PWD/build/package/linux python3 -m pip wheel --no-deps --wheel-dir dist .
          cd dist
          for wheel in *.whl; do sha256sum "$wheel" >"$wheel.sha256"; done
      - uses: actions/upload-artifact@v7
        with:
          name: dist
          path: dist/
          retention-days: 3
          if-no-files-found: error

  release:
    needs: [tests, archives]
    if: github.ref == 'refs/heads/main'
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
      ROCM: ${{ needs.archives.outputs.rocm }}
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: dist
          path: dist
      - name: Publish
        run: |
          (cd dist && sha256sum --check ./*.sha256)
          gh release create "nightly-$(date -u +%Y%m%d)-$GITHUB_RUN_NUMBER" dist/* --target "$GITHUB_SHA" --prerelease \
            --title "Nightly of $(date -u +%F)" --notes "The archives with ROCm have $ROCM."

  # The release does not wait for this job, which fails only if llama.cpp's layout can no longer be parsed.
  upstream:
    needs: archives
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/checkout@v6
        with:
          repository: ggml-org/llama.cpp
          path: llama.cpp
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          name: dist
          path: dist
      - name: List what ochre lacks
        run: |
          tar -xf dist/ochre-linux-x86_64.tar.xz -C dist
          echo "# Missing from llama.cpp $(git -C llama.cpp rev-parse --short HEAD)" >>"$GITHUB_STEP_SUMMARY"
          scripts/upstream_gaps.py llama.cpp dist/ochre/bin/ochre | tee -a "$GITHUB_STEP_SUMMARY"

  # No job waits for this one, and its failure is not the run's.
  amd:
    needs: archives
    if: vars.AMD_RUNNER == 'on'
    runs-on: [self-hosted, linux, amd-gpu]
    continue-on-error: true
    timeout-minutes: 120
    env:
      MODEL: ${{ vars.AMD_MODEL || 'HuggingFaceTB/SmolLM2-135M-Instruct' }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          name: dist
          path: dist
      - name: Check the card
        run: |
          tar -xf dist/ochre-linux-x86_64-rocm.tar.xz -C dist
          scripts/check_card.sh dist/ochre/bin/ochre results -hf "$MODEL" --device ROCm0
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: amd-results
          path: results/
