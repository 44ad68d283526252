.PHONY: test quick test-long lint tools test-compose test-aws demo dist soak bench api

# Install the pinned programs, then run the linters and the tests.
test:
	@scripts/check.sh lint test

# The tests that start no server and no client. Needs only Go.
quick:
	@scripts/check.sh quick

# The tests of make test, and the slow ones that have the build tag "long".
test-long:
	@scripts/check.sh long

lint:
	@scripts/check.sh lint

# Install the pinned servers, clients and linters into .tools.
tools:
	@scripts/install-tools.sh

# Run ./test/minio/... against the servers of docker-compose.yml. Needs Docker.
test-compose:
	@scripts/check.sh compose

# Run ./test/aws against your own AWS account: make test-aws BUCKET=NAME TABLE=NAME
# Only the command line counts, so that a variable left in a shell cannot choose the bucket.
given = $(if $(filter command line,$(origin $1)),$(value $1))
test-aws:
	$(if $(and $(call given,BUCKET),$(call given,TABLE)),,$(error name a versioned bucket and a lock table: make test-aws BUCKET=NAME TABLE=NAME))
	@scripts/install-tools.sh
	CI=true go test -tags long ./test/aws -v -count=1 -timeout 30m -bucket "$$BUCKET" -table "$$TABLE"

# Needs only Go.
demo:
	@go run ./test/demo

# Build what a release has into dist, and publish nothing.
dist: tools
	.tools/release/bin/goreleaser release --snapshot --clean

# 32 processes and real Terraform on one state, under faults, in each mode in turn.
SOAK ?= 2m
soak: tools
	go test -tags long ./test/soak -v -count=1 -timeout 2h -soak $(SOAK)

# Measure each figure beside its baseline, and fail if one misses its target.
BENCH ?= .
benchmarked = $(sort $(dir $(shell git grep -l --untracked '^func Benchmark' -- '*_test.go')))
bench: tools
	go test -tags long -p 1 -run '^$$' -bench '$(value BENCH)' -benchtime 1x -timeout 2h $(addprefix ./,$(benchmarked))

# Write api/api.txt. Its diff should only add lines.
api:
	go test ./api -update
