SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help

BIN := $(CURDIR)/bin
GENERATED := api/v1alpha1/zz_generated.deepcopy.go config/crd/bases config/rbac/role.yaml \
	charts/mcpadmit/files/crds charts/mcpadmit/files/roles.yaml docs/rules.md

.PHONY: help
help: ## List the targets.
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | expand -t 18

.PHONY: build
build: ## Build the manager and the CLI into bin/.
	go build -tags grpcnotrace -o $(BIN)/ ./cmd/...
	ln -sf mcpadmit $(BIN)/kubectl-mcpadmit
	ln -sf mcpadmit $(BIN)/kubectl_complete-mcpadmit

.PHONY: demo
demo: ## Show the operator on a local API server. KEEP=1 leaves it running.
	go build -o $(BIN)/demo ./hack/demo
	$(BIN)/demo $(if $(KEEP),-keep)

.PHONY: test
test: ## Run the unit and envtest suites. RACE=-race adds the race detector, which needs a C compiler.
	@hack/control-plane.sh >/dev/null
	go test $(RACE) -timeout 30m ./...

.PHONY: bench
bench: ## Measure the figures of docs/performance.md, each beside its baseline.
	go run ./test/bench $(BENCH_FLAGS)

.PHONY: lint
lint: $(BIN)/golangci-lint ## Run go vet and golangci-lint.
	go vet -tags dist,e2e,promtool ./...
	$(BIN)/golangci-lint run

.PHONY: generate
generate: $(BIN)/controller-gen ## Regenerate deep copies, the CRDs, RBAC and the rule reference.
	$(BIN)/controller-gen object crd rbac:roleName=mcpadmit-manager paths='{./api/...,./cmd/...,./internal/...}' \
		output:crd:dir=config/crd/bases output:rbac:dir=config/rbac
	cp config/crd/bases/*.yaml charts/mcpadmit/files/crds/
	cp config/rbac/role.yaml charts/mcpadmit/files/roles.yaml
	go run ./hack/rulesdoc > docs/rules.md

.PHONY: check-generated
check-generated: ## Fail if generated files or go.mod are out of date.
	@before=$$(mktemp -d); trap 'rm -rf "$$before"' EXIT; \
	tar -c $(GENERATED) | tar -x -C "$$before"; \
	$(MAKE) --no-print-directory generate; \
	for path in $(GENERATED); do diff -ru "$$before/$$path" "$$path"; done
	go mod tidy -diff

# Tools are pinned in a module of their own, so that they stay out of the product's dependencies.
TOOL.controller-gen := sigs.k8s.io/controller-tools/cmd/controller-gen
TOOL.golangci-lint := github.com/golangci/golangci-lint/v2/cmd/golangci-lint
TOOL.helm := helm.sh/helm/v4/cmd/helm
TOOL.setup-envtest := sigs.k8s.io/controller-runtime/tools/setup-envtest

$(addprefix $(BIN)/,controller-gen golangci-lint helm setup-envtest): hack/tools/go.mod
	go build -C hack/tools -o $@ $(TOOL.$(@F))
	@touch $@

include test/interop/interop.mk
include hack/release.mk
include test/e2e/e2e.mk
