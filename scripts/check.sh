#!/usr/bin/env bash
# Usage: check.sh STAGE...   where STAGE is quick, lint, test, long or compose.
# Each stage but quick needs the pinned programs, and installs them.
# What cannot be installed is left out and listed at the end; where CI is set, that is a failure.
set -euo pipefail
cd "$(dirname "$0")/.."

# Each test binary starts servers of its own, so few run at once.
# Most tests wait more than they compute, so many of each binary's do.
test_flags=(-p 4 -parallel 8 -timeout 30m)
race_flag=-race=false
# Each set of build settings compiles the AWS SDK again. So all but the tests
# themselves use a release's settings, and so do the programs that tests build.
as_released=(env CGO_ENABLED=0 "GOFLAGS=$(go env GOFLAGS) -trimpath")
left_out=""

run() {
  echo "==> $*"
  "$@"
}

leave_out() {
  left_out="$left_out  - $1"$'\n'
}

# has GROUP WHAT succeeds if .tools/GROUP is installed, and otherwise notes WHAT as left out.
has() {
  [ -f ".tools/$1/.pins" ] && return
  leave_out "$2"
  return 1
}

use_race_detector() {
  if [ "$(go env CGO_ENABLED)" = 1 ]; then
    race_flag=-race
  else
    leave_out "the race detector, which needs a C compiler"
  fi
}

install_tools() {
  if ! scripts/install-tools.sh "$@" && [ -n "${CI:-}" ]; then
    echo "CI is set, so a program that could not be installed fails the run." >&2
    exit 1
  fi
}

# With -short, a test skips if it needs a pinned program or a build of lockctl.
# Most suites under test have no other tests, so they are not even linked.
stage_quick() {
  local packages=(./lock/... ./backend/... ./internal/... ./cmd/... ./examples/... ./api ./test/docs ./test/imports ./test/sim)
  run "${as_released[@]}" go test -short "${test_flags[@]}" "${packages[@]}"
}

stage_lint() {
  install_tools
  run "${as_released[@]}" go vet -tags long ./...
  if has lint "golangci-lint, actionlint and the check of docker-compose.yml"; then
    run "${as_released[@]}" scripts/lint-go.sh
    run .tools/lint/bin/actionlint -shellcheck .tools/release/bin/shellcheck .github/workflows/*.yml
    run .tools/lint/bin/docker-compose config -q
  fi
  if has release "shellcheck"; then
    run .tools/release/bin/shellcheck install.sh scripts/*.sh .ci/run
  fi
}

go_test() {
  run go test "${test_flags[@]}" "$race_flag" -vet=off -exec "$(printf "'%s' " "${as_released[@]}")" "$@"
}

# run_tests FLAG... runs every package's tests.
run_tests() {
  has main "tests with MinIO, Terraform, OpenTofu and Terragrunt" || true
  has dynalite "tests with the DynamoDB emulator" || true
  has moto "tests of the AWS path" || true
  has provider-local "tests with a provider" || true
  has old "tests with MinIO 2024.02 and Terraform 1.5.7" || true
  has stores "tests with SeaweedFS and Garage" || true
  has release "tests of the release and its installers" || true
  use_race_detector
  # The suites go first, so that none is left to run alone at the end.
  go_test "$@" ./test/... ./...
}

stage_test() {
  install_tools
  run_tests
}

stage_long() {
  install_tools long
  has provider-aws "tests with the AWS provider" || true
  # Here each suite runs every mode at once. With more than two suites at a time, a small
  # machine's servers can answer too slowly for short leases. The AWS provider, a program
  # of 1.3 GB, runs alone for the same reason.
  run_tests -tags long -p 2 -timeout 2h -skip WithTheAWSProvider
  go_test -tags long -run WithTheAWSProvider ./test/recovery
}

stage_compose() {
  if ! docker compose version >/dev/null 2>&1 || ! docker info >/dev/null 2>&1; then
    echo "make test-compose needs a running Docker engine with Compose. make test needs neither." >&2
    exit 1
  fi
  install_tools
  has main "tests that start a MinIO of their own" || true
  use_race_detector
  trap 'docker compose down --volumes' EXIT
  if ! run docker compose up --build --detach --wait; then
    docker compose logs
    exit 1
  fi
  STATELOCK_TEST_S3_ENDPOINT=http://$(docker compose port minio 9000)
  STATELOCK_TEST_DYNAMODB_ENDPOINT=http://$(docker compose port dynalite 4567)
  export STATELOCK_TEST_S3_ENDPOINT STATELOCK_TEST_DYNAMODB_ENDPOINT
  run go test "${test_flags[@]}" "$race_flag" -count=1 ./test/minio/...
}

for stage in "$@"; do
  "stage_$stage"
done

if [ -n "$left_out" ]; then
  cat >&2 <<EOF

########################################################################
INCOMPLETE RUN. What ran has passed, but this was LEFT OUT:
${left_out}The programs come from conda-forge, through micromamba, mamba or conda.
Put one of these on PATH, or see the errors at the top, and run again.
########################################################################
EOF
  [ -z "${CI:-}" ]
fi
