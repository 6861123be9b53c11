// Package catalogtest makes catalogs as the operator would, for tests that have no operator.
package catalogtest

import (
	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/check"
	"github.com/mcpadmit/mcpadmit/internal/format/store"
	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/kubelet"
)

// Backend holds what shapes a catalog beside the definitions.
type Backend struct {
	Spec v1alpha1.MCPBackendSpec
	// OmitsDefinitions gives the catalog of a list that is too large for them.
	OmitsDefinitions bool
	// Alternatives are other definitions of the first tool, without headers.
	Alternatives []string
	// Held is the definition that the server lists for the first tool, which is pinned, if it is set.
	Held string
	// Content holds definitions as wire.Kind.Define gives them.
	Content []string
	// HasSkills is true if the server declares that extension.
	HasSkills bool
}

// Payload returns the ConfigMap's content for the definitions that pass the static rules.
func (b Backend) Payload(definitions ...string) store.Payload {
	listed := &mcpclient.Listing{}
	b.Spec.Default()
	for _, definition := range definitions {
		listed.Tools = append(listed.Tools, []byte(definition))
	}
	for _, definition := range b.Content {
		listed.Content.Definitions = append(listed.Content.Definitions, []byte(definition))
	}
	checked := check.Static(check.Input{Spec: &b.Spec}, listed)
	checked.Verdict.Authenticated = policy.FromSpec(&b.Spec).Authenticates
	checked.Verdict.HasSkills = b.HasSkills
	for _, definition := range b.Alternatives {
		alternative, tool := catalog.Alternative{}, &checked.Verdict.Tools[0]
		alternative.Digest, _ = catalog.Digest([]byte(definition))
		alternative.Outline, alternative.OutputOutline = rule.Unordered([]byte(definition))
		tool.SetOthers(append(tool.Alternatives(), alternative), tool.Approved())
	}
	if b.Held != "" {
		tool := &checked.Verdict.Tools[0]
		tool.Pin, tool.Findings = &policy.Pin{Digest: tool.Digest}, []rule.Finding{rule.Pinned.At("", "It is pinned.")}
		tool.Pin.Outline, _ = rule.Unordered([]byte(b.Held))
		tool.Digest, _ = catalog.Digest([]byte(b.Held))
	}
	atHand := checked.Definition
	if b.OmitsDefinitions {
		atHand = store.NoDefinitions
	}
	id := catalog.Backend{Namespace: "shop", Name: "orders"}
	_, payload := store.Encode(id, checked.Verdict, evidence.Memory{}, atHand)
	return payload
}

// Catalog is Payload as a gateway reads it.
func (b Backend) Catalog(definitions ...string) *catalog.Catalog {
	payload := b.Payload(definitions...)
	c, err := catalog.FromConfigMap(payload.Data, payload.BinaryData)
	if err != nil {
		panic(err) // the operator's own encoder has made it
	}
	return c
}

// Payload is that of a backend with default settings.
func Payload(definitions ...string) store.Payload { return Backend{}.Payload(definitions...) }

// Catalog is that of a backend with default settings.
func Catalog(definitions ...string) *catalog.Catalog { return Backend{}.Catalog(definitions...) }

// Mount puts Payload in a folder, as the kubelet would.
func (b Backend) Mount(dir string, definitions ...string) error {
	payload := b.Payload(definitions...)
	return kubelet.Project(dir, payload.Data, payload.BinaryData)
}

// Mount is that of a backend with default settings.
func Mount(dir string, definitions ...string) error { return Backend{}.Mount(dir, definitions...) }

// WithRules returns a backend that has a guard and these call rules.
func WithRules(rules ...v1alpha1.CallRule) Backend {
	return Backend{Spec: v1alpha1.MCPBackendSpec{Guard: &v1alpha1.Guard{}, Calls: rules}}
}

// Approving returns the backend that has this content, and requires its approval.
func Approving(content ...string) Backend {
	b := Backend{Content: content}
	b.Spec.Approval = v1alpha1.Approval{Required: true, Content: map[string]v1alpha1.DigestList{}}
	for _, definition := range content {
		item := rule.Reinspect([]byte(definition))
		name := rule.PublicName(item.Name)
		b.Spec.Approval.Content[name] = append(b.Spec.Approval.Content[name], v1alpha1.Digest(item.Digest))
	}
	return b
}
