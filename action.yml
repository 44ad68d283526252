name: Set up lockctl
description: Install lockctl, and optionally run every later terraform and tofu command under it.

inputs:
  shims:
    description: If true, later steps run terraform and tofu under "lockctl wrap". Put this step after the one that installs them.
    default: "false"
  version:
    description: >-
      A release's tag, or "latest". By default it is the release that this action's ref names.
      Where the ref names none, lockctl is built from the action's own source, which needs Go on PATH.
    default: ""
  releases-url:
    description: Where to download releases from.
    default: https://github.com/statelock/statelock/releases

runs:
  using: composite
  steps:
    - shell: bash
      env:
        SHIMS: ${{ inputs.shims }}
        VERSION: ${{ inputs.version }}
        RELEASES_URL: ${{ inputs.releases-url }}
        ACTION_REF: ${{ github.action_ref }}
      run: bash "$GITHUB_ACTION_PATH/scripts/action.sh"

branding:
  icon: lock
  color: purple
