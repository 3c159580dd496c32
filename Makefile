# build and test need only Go and make. .ci/install installs what the rest need.

VERSION  ?= $(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null || echo v0.1.0-dev)
FUZZTIME ?= 10s
KILLS    ?= 1000
FAULTS   ?= 500
SOAKTIME ?= 30m
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
DIST     ?= dist
# -trimpath keeps the builder's folders out of the packages. Without it they share the build cache with the tests.
DISTFLAGS ?= -trimpath
# As in: make govulncheck VULNFLAGS='-db file:///srv/vulndb'
VULNFLAGS ?=
# Further flags for go test, as in: make interop TESTFLAGS='-v -run Client'
TESTFLAGS ?=
# As in: make compare COMPAREFLAGS='-brokers ferry -workloads durable-*'
COMPAREFLAGS ?=
PGO_WORKLOADS = transient,transient-16b,fanout,selectors,queues-1000,durable-16,durable-pipelined,amqp-transient,amqp-durable-pipelined,amqp091-transient,amqp091-durable-pipelined,pair-openwire-openwire,openwire-async,grow-backlog-1m

# The binary is static, as tested. Only the race detector needs cgo.
export CGO_ENABLED = 0

TAGS     = interop,compare
CONSOLE  = protocol/admin/console
CLIENTS  = interop-tests/clients

# Tools are built into bin/, so that their dependencies stay out of go.mod.
LINT_VERSION = v2.15.0
NFPM_VERSION = v2.48.0
NATS_VERSION = v2.15.3
VULN_VERSION = v1.11.0
LINT = bin/golangci-lint-$(LINT_VERSION)/golangci-lint
NFPM = bin/nfpm-$(NFPM_VERSION)/nfpm
NATS = bin/nats-server-$(NATS_VERSION)/nats-server
VULN = bin/govulncheck-$(VULN_VERSION)/govulncheck
NODE_MODULES = $(CLIENTS)/node_modules/.package-lock.json
JARS = $(patsubst %,$(CLIENTS)/%/lib,jms openwire spring camel narayana suites rabbitmq springamqp)
COMPARE_JARS = $(patsubst %,$(CLIENTS)/%/lib,openwire jms activemq6 artemis)

.PHONY: build test race lint types fmt fuzz bench compare pgo interop jms-suites torture cluster-torture soak dist govulncheck check tools clean help

build: ## Build ./ferry
	go build -ldflags '-X main.version=$(VERSION)' -o ferry ./cmd/ferry

test: ## Run the tests that need only Go
	go test $(TESTFLAGS) ./...

race: ## Run them under the race detector
	CGO_ENABLED=1 go test -race $(TESTFLAGS) ./...

lint: $(LINT) ## Run the linters, which also enforce the direction of imports
	$(LINT) run

types: $(NODE_MODULES) ## Run go vet, and check the types of the JavaScript
	go vet -tags $(TAGS) ./...
	for project in $(CONSOLE) $(CLIENTS); do \
		$(CLIENTS)/node_modules/.bin/tsc --checkJs --noEmit --project $$project/tsconfig.json || exit; \
	done

fmt: $(LINT) ## Format the Go code
	$(LINT) fmt

# By default Go spends up to a minute minimising each input that reaches new code, and tries no others meanwhile.
fuzz: ## Run each fuzz target for FUZZTIME
	@git grep -E '^func Fuzz' -- '*_test.go' | sed -E 's|/[^/]*\.go:func (Fuzz[A-Za-z0-9_]*).*| \1|' | \
	while read -r package target; do \
		echo "$$package $$target"; \
		go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x "./$$package" || exit; \
	done

bench: ## Run the Go benchmarks
	go test -p 1 -run '^$$' -bench . -benchmem $(TESTFLAGS) ./...

compare: $(COMPARE_JARS) $(NATS) ## Measure ferry, ActiveMQ, Artemis, RabbitMQ and NATS under the same load
	go test -c -tags compare,nats -o bin/compare ./interop-tests/compare
	set -f; PATH='$(CURDIR)/$(dir $(NATS))':"$$PATH" bin/compare $(COMPAREFLAGS)

# The compiler needs only the names of functions, so the profile keeps none of the builder's folders.
pgo: ## Record cmd/ferry/default.pgo, the profile by which Go optimises the binary
	rm -rf bin/profiles
	go build -pgo=off -trimpath -o bin/ferry ./cmd/ferry
	$(MAKE) compare COMPAREFLAGS='-brokers ferry -binary $(CURDIR)/bin/ferry -rounds 1 -seconds 3 -profiles $(CURDIR)/bin/profiles -workloads $(PGO_WORKLOADS)'
	go tool pprof -proto -output cmd/ferry/default.pgo bin/ferry bin/profiles/*.cpu.pprof

interop: $(NFPM) $(NODE_MODULES) $(JARS) ## Test the binary against real clients, databases and brokers
	go test -tags interop -count 1 -parallel 4 -timeout 15m $(TESTFLAGS) ./interop-tests/... ./storage/jdbc/ ./storage/jdbcjournal/

jms-suites: $(CLIENTS)/suites/lib ## Run the Joram suite and ActiveMQ's own client tests; TESTFLAGS=-activemq runs them on ActiveMQ
	go test -tags interop -count 1 -timeout 30m -v ./interop-tests/java -run 'Joram|ActiveMQsClient' -long $(TESTFLAGS)

torture: ## Kill, freeze and cut off the binary under load, with KILLS kills over all stores
	go test -tags interop -count 1 -parallel 7 -timeout 0 -v $(TESTFLAGS) ./interop-tests/torture -run Torture -kills $(KILLS)

cluster-torture: ## Kill, freeze, wipe and cut off a cluster's nodes under load, with FAULTS faults
	go test -tags interop -count 1 -parallel 3 -timeout 0 -v $(TESTFLAGS) ./interop-tests/torture -run ClusterFaults -clusters 3 -faults $(FAULTS)

soak: ## Churn clients and destinations for SOAKTIME, and look for leaks
	go test -tags interop -count 1 -timeout 0 -v $(TESTFLAGS) ./interop-tests/torture -run Soak -soak $(SOAKTIME)

dist: $(NFPM) ## Build binaries and packages for PLATFORMS into dist/
	BUILDFLAGS='$(DISTFLAGS)' cmd/ferry/packaging/dist.sh '$(DIST)' $(VERSION) '$(abspath $(NFPM))' $(PLATFORMS)

govulncheck: $(VULN) ## Look for known vulnerabilities in the code that ferry calls; it asks Go's database
	$(VULN) $(VULNFLAGS) ./cmd/ferry

check: test lint types interop ## Run the checks that CI requires: test, lint, types and interop

tools: $(LINT) $(NFPM) $(NODE_MODULES) $(JARS) ## Fetch and build the tools of check ahead of their use

clean: ## Remove what make has built
	rm -rf ferry bin dist $(CLIENTS)/node_modules $(sort $(JARS) $(COMPARE_JARS))

help: ## List the targets
	@sed -nE 's/^([a-z-]+):.*## (.*)/\1\t\2/p' $(MAKEFILE_LIST) | expand -t 12

$(LINT):
	GOBIN='$(CURDIR)/$(@D)' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

$(NFPM):
	GOBIN='$(CURDIR)/$(@D)' go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)

$(NATS):
	GOBIN='$(CURDIR)/$(@D)' go install github.com/nats-io/nats-server/v2@$(NATS_VERSION)

$(VULN):
	GOBIN='$(CURDIR)/$(@D)' go install golang.org/x/vuln/cmd/govulncheck@$(VULN_VERSION)

$(sort $(JARS) $(COMPARE_JARS)): %/lib: %/pom.xml
	rm -rf $@
	mvn -q -B -f $< dependency:copy-dependencies -DoutputDirectory=lib

$(NODE_MODULES): $(CLIENTS)/package-lock.json
	npm ci --prefix $(CLIENTS) --ignore-scripts
