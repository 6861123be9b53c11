// Package catalogtest makes catalogs as the operator would, for tests that have no operator.
package catalogtest

import (
	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/kubelet"
)

// Payload returns the ConfigMap's content for the definitions that pass the static rules.
func Payload(definitions ...string) store.Payload {
	spec, listed := &v1alpha1.MCPBackendSpec{}, &mcpclient.Listing{}
	spec.Default()
	for _, definition := range definitions {
		listed.Tools = append(listed.Tools, []byte(definition))
	}
	checked := check.Static(check.Input{Spec: spec}, listed)
	_, payload := store.Encode(catalog.Backend{Namespace: "shop", Name: "orders"}, checked.Verdict, evidence.Memory{},
		checked.Definition)
	return payload
}

// Catalog is Payload as a gateway reads it.
func Catalog(definitions ...string) *catalog.Catalog {
	payload := Payload(definitions...)
	c, err := catalog.FromConfigMap(payload.Data, payload.BinaryData)
	if err != nil {
		panic(err) // the operator's own encoder has made it
	}
	return c
}

// Mount puts Payload in a folder, as the kubelet would.
func Mount(dir string, definitions ...string) error {
	payload := Payload(definitions...)
	return kubelet.Project(dir, payload.Data, payload.BinaryData)
}
