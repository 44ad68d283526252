#!/usr/bin/env bash
# The one step of action.yml, which sets SHIMS, VERSION, RELEASES_URL and ACTION_REF.
set -euo pipefail
cd "$(dirname "$0")/.."
bin=$RUNNER_TEMP/lockctl/bin
shim_dir=$RUNNER_TEMP/lockctl/shims
no_such_release=3

fail() {
  echo "::error::$1"
  exit 1
}

install_release() {
  PATH=$bin:$PATH sh install.sh --version "$1" --dir "$bin" --from "$RELEASES_URL"
}

build() {
  command -v go >/dev/null || fail "Building lockctl needs Go. Run actions/setup-go first, or use this action by a release's tag."
  echo "Building lockctl from the action's source"
  # The job's own Go settings are for its own code.
  env -u GOOS -u GOARCH CGO_ENABLED=0 GOFLAGS=-trimpath GOWORK=off GOTOOLCHAIN=auto go build -buildvcs=false -o "$bin/" ./cmd/lockctl
}

[[ $SHIMS == true || $SHIMS == false ]] || fail "shims must be true or false."

if [[ -n $VERSION ]]; then
  install_release "$VERSION"
elif [[ $ACTION_REF != v[0-9]* ]]; then
  build
else
  # Only a missing release leads to a build. A wrong checksum must stop the job.
  install_release "$ACTION_REF" || { [[ $? == "$no_such_release" ]] && build; } || exit 1
fi
echo "$bin" >>"$GITHUB_PATH"

if [[ $SHIMS == true ]]; then
  "$bin/lockctl" wrap --install "$shim_dir"
  echo "$shim_dir" >>"$GITHUB_PATH"
fi
