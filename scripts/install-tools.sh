#!/usr/bin/env bash
# Installs the pinned servers, clients and linters into .tools, where package
# internal/testbed/tools looks for them. What is there already is left alone. A group that
# fails does not stop the others, and makes the exit code 1.
# "install-tools.sh long" also installs the AWS provider (1.3 GB), for make test-long.
# shellcheck disable=SC2329 # install_group calls the from_ functions by name
set -uo pipefail
cd "$(dirname "$0")/.." || exit 1
mkdir -p .tools
tools=$(cd .tools && pwd -P)

# docker-compose.yml builds its MinIO from the same pins.
main="$(xargs <scripts/minio/pins.txt) nodejs=26.10.0
  terraform=1.15.5 opentofu=1.11.5 terragrunt=1.0.6"
old="minio-server=2024.02.06.21.36.22 terraform=1.5.7"
stores="seaweedfs=4.18 garage=2.2.0"
moto="moto=5.1.22 flask flask-cors"
provider_local="terraform-provider-local=2.9.0"
provider_aws="terraform-provider-aws=6.46.0"
release="goreleaser=2.11.2 shellcheck=0.11.0"
lint="golangci-lint=2.12.2 actionlint=1.7.12 docker-compose=5.5.1"

from_conda_forge() {
  local installer
  # micromamba's shell hook makes it a function, and gives the program's path in MAMBA_EXE.
  for installer in micromamba "${MAMBA_EXE:-mamba}" conda "${CONDA_EXE:-conda}"; do
    if command -v "$installer" >/dev/null; then
      # shellcheck disable=SC2086 # $2 is a list of packages
      "$installer" create --yes --quiet --prefix "$1" --override-channels --channel conda-forge $2
      return
    fi
  done
  echo "install-tools: needs micromamba, mamba or conda on PATH" >&2
  return 1
}

from_npm() {
  if [ ! -x "$tools/main/bin/npm" ]; then
    echo "install-tools: needs Node.js from .tools/main" >&2
    return 1
  fi
  mkdir -p "$1/bin" &&
    cp scripts/dynalite/package.json scripts/dynalite/package-lock.json "$1" &&
    (cd "$1" && PATH="$tools/main/bin:$PATH" npm ci --ignore-scripts --no-audit --no-fund --no-update-notifier) ||
    return 1
  # The launcher picks the pinned Node.js, whatever is on PATH.
  cat >"$1/bin/dynalite" <<'EOF'
#!/bin/sh
bin=${0%/*}
exec "$bin/../../main/bin/node" "$bin/../node_modules/dynalite/cli.js" "$@"
EOF
  chmod +x "$1/bin/dynalite"
}

status=0

# install_group NAME FUNCTION PINS fills .tools/NAME, unless it has these pins already.
install_group() {
  local dir=$tools/$1
  if [ -f "$dir/.pins" ] && [ "$(cat "$dir/.pins")" = "$3" ]; then
    return
  fi
  echo "Installing .tools/$1"
  rm -rf "$dir"
  if "$2" "$dir" "$3"; then
    echo "$3" >"$dir/.pins"
  else
    rm -rf "$dir"
    echo "install-tools: could not install .tools/$1" >&2
    status=1
  fi
}

install_group main from_conda_forge "$main"
install_group dynalite from_npm "$(cksum <scripts/dynalite/package-lock.json)"
install_group old from_conda_forge "$old"
install_group stores from_conda_forge "$stores"
install_group provider-local from_conda_forge "$provider_local"
install_group moto from_conda_forge "$moto"
install_group release from_conda_forge "$release"
install_group lint from_conda_forge "$lint"
if [ "${1:-}" = long ]; then
  install_group provider-aws from_conda_forge "$provider_aws"
fi
exit $status
