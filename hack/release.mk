# Release files go to dist/. Nothing here publishes them.

VERSION ?= $(shell sed -n 's/^appVersion: *//p' charts/mcpadmit/Chart.yaml | tr -d '"')
# The image's repository, without a tag. The archive, the packaged charts and install.yaml all name it.
IMAGE ?= mcpadmit
IMAGE_ARCH ?= $(shell go env GOHOSTARCH)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64

STAGE := bin/release
PACK := $(STAGE)/pack
RELEASE_BUILD = CGO_ENABLED=0 go build -tags grpcnotrace -trimpath -buildvcs=false \
	-ldflags '-s -w -X github.com/mcpadmit/mcpadmit/internal/version.release=$(VERSION)'

# $(call pack-image,ARCH)
pack-image = GOOS=linux GOARCH=$1 $(RELEASE_BUILD) -o $(STAGE)/linux_$1/ ./cmd/manager ./cmd/guard; \
	$(PACK) image dist/mcpadmit-image_$(VERSION)_linux_$1.tar LICENSE $1 $(IMAGE):$(VERSION) $(STAGE)/linux_$1/manager $(STAGE)/linux_$1/guard

.PHONY: image
image: release-setup ## Build the image, with the manager and the guard, as an archive in dist/, without Docker.
	for arch in $(IMAGE_ARCH); do $(call pack-image,$${arch}); done

.PHONY: dist
dist: dist-programs dist-manifests ## Build every file of a release into an emptied dist/.
	$(PACK) checksums dist/checksums.txt dist/*

.PHONY: verify-dist
verify-dist: dist ## Build a release, and try it and a fresh clone outside the checkout.
	VERSION='$(VERSION)' IMAGE='$(IMAGE)' PLATFORMS='$(PLATFORMS)' go test -tags dist -count 1 -timeout 30m ./test/dist

# One version must suit Helm, which wants SemVer, and an image tag, which has no "+".
.PHONY: release-setup
release-setup:
	@[[ '$(VERSION)' =~ ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$$ ]] || \
		{ echo 'VERSION is "$(VERSION)", and must look like 1.2.3 or 1.2.3-rc.1.' >&2; exit 1; }
	@[[ '$(notdir $(IMAGE))' =~ ^[^:@]+$$ ]] || \
		{ echo 'IMAGE is "$(IMAGE)", and must be a repository without a tag. The tag is VERSION.' >&2; exit 1; }
	@mkdir -p dist
	CGO_ENABLED=0 go build -trimpath -o $(PACK) ./hack/pack

.PHONY: dist-empty
dist-empty: release-setup
	rm -f dist/*

.PHONY: dist-programs
dist-programs: dist-empty
	@for platform in $(PLATFORMS); do \
		echo "Building for $$platform"; \
		os=$${platform%/*} arch=$${platform#*/} target=$${platform/\//_} program=mcpadmit format=tar.gz; \
		if [[ $$os == windows ]]; then program=mcpadmit.exe format=zip; fi; \
		GOOS=$$os GOARCH=$$arch $(RELEASE_BUILD) -o $(STAGE)/$$target/ ./cmd/mcpadmit; \
		$(PACK) archive dist/mcpadmit_$(VERSION)_$$target.$$format LICENSE $(STAGE)/$$target/$$program kubectl-mcpadmit kubectl_complete-mcpadmit; \
		if [[ $$os == linux ]]; then \
			$(call pack-image,$${arch}); \
			for program in manager guard; do \
				$(PACK) archive dist/mcpadmit-$${program}_$(VERSION)_$$target.tar.gz LICENSE $(STAGE)/$$target/$$program; \
			done; \
		fi; \
	done

.PHONY: dist-manifests
dist-manifests: dist-empty
	rm -rf $(STAGE)/charts
	cp -R charts $(STAGE)/charts
	for chart in charts/*; do \
		cp LICENSE $(STAGE)/$$chart/; \
		sed 's|^  repository: .*|  repository: $(IMAGE)|' $$chart/values.yaml > $(STAGE)/$$chart/values.yaml; \
	done
	echo '{resources: [../../config/default], images: [{name: mcpadmit, newName: "$(IMAGE)", newTag: "$(VERSION)"}]}' > $(STAGE)/kustomization.yaml
	hack/control-plane.sh | { read -r assets; read -r helm; \
		"$$helm" package $(STAGE)/charts/* --version $(VERSION) --app-version $(VERSION) --destination dist; \
		"$$assets/kubectl" kustomize $(STAGE) > dist/install.yaml; }

.PHONY: test-alerts
test-alerts: ## Evaluate the chart's alerts and dashboard queries with promtool.
	promtool=$$(hack/promtool.sh); PROMTOOL=$$promtool go test -tags promtool -count 1 -run Promtool ./test/monitoring
