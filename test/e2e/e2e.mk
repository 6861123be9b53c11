E2E := bin/e2e

.PHONY: e2e
e2e: e2e-target ## Test the real image and charts on the cluster in KUBECONFIG, pushing images to REGISTRY.
	$(MAKE) --no-print-directory e2e-build
	cd test/e2e && ../../$(E2E)/e2e.test -test.v -test.timeout 40m -test.parallel 3 $(E2E_FLAGS) \
		-manager-image ../../dist/mcpadmit-image_$(VERSION)_linux_$(IMAGE_ARCH).tar

.PHONY: e2e-target
e2e-target:
	@[[ -n $${KUBECONFIG:-} && -n $${REGISTRY:-} ]] || \
		{ echo 'Set KUBECONFIG to a cluster for tests, and REGISTRY to a registry from which its nodes can pull.' >&2; exit 1; }

# A target of its own, so that modules can be downloaded before a run that has no network.
.PHONY: e2e-build
e2e-build: image
	go build -o $(E2E)/ ./cmd/mcpadmit
	go test -tags e2e -c -o $(E2E)/e2e.test ./test/e2e
	for sdk in go gosdk-1.8; do \
		CGO_ENABLED=0 GOOS=linux GOARCH=$(IMAGE_ARCH) go build -C $(INTEROP)/go -modfile $$sdk.mod -ldflags '-s -w' -o $(CURDIR)/$(E2E)/$$sdk ./podserver; \
		$(PACK) image $(E2E)/$$sdk.tar LICENSE $(IMAGE_ARCH) podserver:$$sdk $(E2E)/$$sdk; \
	done
