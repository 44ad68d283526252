#!/usr/bin/env bash
# Writes lockctl's shell completions into completions, for a release.
set -euo pipefail
cd "$(dirname "$0")/.."

# With a release's settings, so that the two builds share compiled packages.
CGO_ENABLED=0 go build -trimpath -o bin/ ./cmd/lockctl
mkdir -p completions
for shell in bash zsh fish; do
  bin/lockctl completion $shell >completions/lockctl.$shell
done
bin/lockctl completion powershell >completions/lockctl.ps1
