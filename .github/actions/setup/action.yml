name: Set up Wick
description: Installs Wick on Debian 12 or 13, and runs a project's tests with an emulated adapter.

inputs:
  run:
    description: Bash commands to run under `wick run`. With none, Wick is only installed.
    required: false
    default: ""
  options:
    description: Options of `wick run`, separated by spaces, such as `--link roce --node 1,2`.
    required: false
    default: ""

runs:
  using: composite
  steps:
    - name: Install Wick
      shell: bash
      run: |
        "$GITHUB_ACTION_PATH/../../../tools/install" "$RUNNER_TEMP/wick"
        echo "$RUNNER_TEMP/wick/bin" >>"$GITHUB_PATH"
    - name: Run under Wick
      if: inputs.run != ''
      shell: bash
      env:
        OPTIONS: ${{ inputs.options }}
        COMMANDS: ${{ inputs.run }}
      run: |
        read -ra words <<<"${OPTIONS//$'\n'/ }"
        wick run "${words[@]}" -- bash -eo pipefail -c "$COMMANDS"
