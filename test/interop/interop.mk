INTEROP := test/interop
INTEROP_MODULES := $(INTEROP)/typescript/node_modules/.package-lock.json
CHROMIUM ?= chromium

# The tests wait on paced probes, not on the processor, so all servers run at once.
.PHONY: interop
interop: $(INTEROP_MODULES) interop-python ## Test against real MCP SDKs, nginx, Traefik and Chromium. UPDATE=1 rewrites the tables of test/interop/README.md.
	go build -o $(BIN)/interop/ ./cmd/mcpadmit ./cmd/guard
	go build -C $(INTEROP)/go -o $(BIN)/interop/ github.com/modelcontextprotocol/go-sdk/conformance/everything-server
	go build -C $(INTEROP)/go -o $(BIN)/interop/ ./gosdk ./mcpgo
	go build -C $(INTEROP)/go -modfile gosdk-1.8.mod -o $(BIN)/interop/gosdk-1.8 ./gosdk
	cd $(INTEROP)/typescript && node_modules/.bin/tsc
	$(BIN)/interop/python/bin/mypy --strict --cache-dir $(BIN)/interop/mypy $(INTEROP)/python
	nginx=$$($(INTEROP)/conda-program.sh sbin/nginx); traefik=$$($(INTEROP)/conda-program.sh bin/traefik); \
	node22=$$($(INTEROP)/node22.sh); \
	go test -tags interop -count 1 -parallel 16 $(INTEROP_FLAGS) ./$(INTEROP) -nginx "$$nginx" -traefik "$$traefik" \
		-node22 "$$node22" -chromium $(CHROMIUM) $(if $(UPDATE),-update)

.PHONY: interop-python
interop-python:
	@$(INTEROP)/python.sh

$(INTEROP_MODULES): $(INTEROP)/typescript/package.json $(INTEROP)/typescript/package-lock.json
	cd $(INTEROP)/typescript && npm ci --ignore-scripts --no-audit --no-fund
	@touch $@

lint: lint-interop

.PHONY: lint-interop
lint-interop: $(BIN)/golangci-lint
	go vet -tags interop ./$(INTEROP)
	$(BIN)/golangci-lint run --build-tags interop ./$(INTEROP)
	for file in go.mod gosdk-1.8.mod; do \
		go vet -C $(INTEROP)/go -modfile $$file ./...; \
		go mod tidy -C $(INTEROP)/go -modfile $$file -diff; \
	done
	cd $(INTEROP)/go && $(BIN)/golangci-lint run

interop bench: $(BIN)/interop/vmcp

# ToolHive has a module of its own, since it needs other versions of our dependencies.
$(BIN)/interop/vmcp: $(INTEROP)/vmcp/go.mod $(INTEROP)/vmcp/go.sum
	go build -C $(INTEROP)/vmcp -o $@ github.com/stacklok/toolhive/cmd/vmcp
