#!/bin/sh
# Installs a release of lockctl on Linux or macOS, after verifying its checksum.
# On any failure it changes nothing. It exits 3 if the release does not exist.
set -eu

usage() {
  cat <<EOF
Usage: install.sh [--version TAG] [--dir DIR] [--from URL]

  --version  a release's tag, such as v1.2.3 (default: the latest)
  --dir      where to put lockctl (default: /usr/local/bin if you may write there, else ~/.local/bin)
  --from     a mirror of https://github.com/statelock/statelock/releases
EOF
}

fail() {
  echo "install.sh: $1" >&2
  exit "${2:-1}"
}

parse() {
  version=latest dir="" releases=https://github.com/statelock/statelock/releases
  while [ $# -gt 0 ]; do
    case $1 in
    -h | --help) usage && exit ;;
    --version=* | --dir=* | --from=*) flag=${1%%=*} value=${1#*=} ;;
    --version | --dir | --from)
      flag=$1 value=${2:-}
      [ $# -eq 1 ] || shift
      ;;
    *) fail "unknown argument $1; see --help" 2 ;;
    esac
    shift
    [ -n "$value" ] || fail "$flag needs a value" 2
    case $flag in
    --version) version=$value ;;
    --dir) dir=$value ;;
    --from) releases=${value%/} ;;
    esac
  done
  case $version in
  latest) release=$releases/latest/download ;;
  [0-9]*) release=$releases/download/v$version ;;
  *) release=$releases/download/$version ;;
  esac
  if [ -z "$dir" ]; then
    if [ -w /usr/local/bin ]; then dir=/usr/local/bin; else dir=$HOME/.local/bin; fi
  fi
}

platform() {
  case $(uname -s) in
  Linux) os=linux ;;
  Darwin) os=darwin ;;
  *) fail "this script is for Linux and macOS, not $(uname -s); there is a zip for Windows at $releases" ;;
  esac
  case $(uname -m) in
  x86_64 | amd64) echo "${os}_amd64" ;;
  aarch64 | arm64) echo "${os}_arm64" ;;
  *) fail "releases are built for amd64 and arm64, not $(uname -m); use go install" ;;
  esac
}

# download NAME fetches one of the release's files. It returns 1 if there is no such file.
download() {
  status=$(curl --silent --show-error --location --globoff --connect-timeout 20 --max-time 600 \
    --write-out '%{http_code}' --output "$work/$1" "$release/$1") || fail "could not download $release/$1"
  [ "$status" != 404 ] || return 1
  [ "$status" = 200 ] || fail "could not download $release/$1: HTTP $status"
}

sha256() {
  if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi | cut -d ' ' -f 1
}

main() {
  parse "$@"
  platform=$(platform)
  command -v curl >/dev/null || fail "needs curl"
  [ ! -d "$dir/lockctl" ] || fail "$dir/lockctl is a directory"
  work=$(mktemp -d) staged=""
  trap 'rm -rf "$work"; [ -z "$staged" ] || rm -f "$staged"' EXIT
  trap 'exit 1' HUP INT TERM

  download SHA256SUMS ||
    fail "there is no release at $release; with Go, run: go install github.com/statelock/statelock/cmd/lockctl@latest" 3
  line=$(grep -E "^[0-9a-f]{64}  lockctl_[A-Za-z0-9.+-]+_$platform\.tar\.gz\$" "$work/SHA256SUMS") ||
    fail "$release/SHA256SUMS lists no archive for $platform"
  archive=${line##* }
  download "$archive" || fail "$release lacks $archive"
  [ "$(sha256 <"$work/$archive")" = "${line%% *}" ] || fail "$archive does not match its checksum, so nothing was installed"
  tar -xzf "$work/$archive" -C "$work" || fail "could not unpack $archive"

  # By renaming, so that a job that starts meanwhile never finds half a program.
  { mkdir -p "$dir" && staged=$(mktemp "$dir/.lockctl.XXXXXX"); } || fail "cannot write to $dir; choose another with --dir"
  cp "$work/${archive%.tar.gz}/lockctl" "$staged"
  chmod 755 "$staged"
  installed=$("$staged" --version) || fail "lockctl does not run here"
  mv -f "$staged" "$dir/lockctl"
  echo "Installed $installed as $dir/lockctl"
  case :$PATH: in
  *:"${dir%/}":*) ;;
  *) echo "Add $dir to your PATH." ;;
  esac
}

# Nothing runs before this line, so a download of this script that is cut short does nothing.
main "$@"
