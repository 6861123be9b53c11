// Package catalog reads the admitted catalog that mcpadmit publishes, for gateway authors.
//
// Everything denies by default: a nil *Catalog admits no tool, and a Watcher
// whose folder is missing or unreadable holds a nil *Catalog.
package catalog

// Format is the version of catalog.json that this package reads.
const Format = 1

// Keys of the ConfigMap, which are also the names of its files when mounted.
const (
	IndexKey                 = "catalog.json"
	DefinitionsKey           = "tools.json"
	CompressedDefinitionsKey = "tools.json.gz"

	GuardedDefinitionsKey           = "guarded.json"
	CompressedGuardedDefinitionsKey = "guarded.json.gz"

	ContentDefinitionsKey           = "content.json"
	CompressedContentDefinitionsKey = "content.json.gz"
)

// Label marks every catalog ConfigMap, with the value "true".
const Label = "mcpadmit.dev/catalog"

// ConfigMapName returns the name of a backend's catalog.
func ConfigMapName(backend string) string { return backend + "-catalog" }

// Index is catalog.json.
type Index struct {
	Format  int     `json:"format"`
	Backend Backend `json:"backend"`
	// Digest covers the whole ConfigMap, and equals the backend's status.catalog.digest.
	Digest string `json:"digest"`
	// Authenticated is true if the operator listed with credentials. A definition may then hold words that are
	// not meant for every caller.
	Authenticated bool `json:"authenticated,omitzero"`
	// Tools are the admitted tools, sorted by name. They are safe for any reader.
	Tools []Tool `json:"tools"`
	// Guarded are the tools that are safe only behind a reader that meets their needs, sorted by name.
	Guarded []Tool `json:"guarded,omitempty"`
	// Excluded is nil if it was left out to fit the ConfigMap.
	Excluded []Exclusion `json:"excluded,omitzero"`
	// Definitions is the key that holds them, or empty if they were left out to fit the ConfigMap.
	Definitions string `json:"definitions,omitempty"`
	// GuardedDefinitions is the same for the guarded tools.
	GuardedDefinitions string `json:"guardedDefinitions,omitempty"`
	// Content is zero if the server has none, and nothing is asked of it.
	Content Content `json:"content,omitzero"`
	// Calls are the rules on the arguments of calls.
	Calls []CallRule `json:"calls,omitempty"`
}

// Content is all that a server declares beside its tools. Its names are server/instructions, prompt/NAME,
// template/URI_TEMPLATE, view/URI and skill/URI.
type Content struct {
	ContentRules `json:",inline"`
	// HasSkills is true if the server declares the skills extension, even if it lists no skill.
	HasSkills bool `json:"hasSkills,omitzero"`
	// Items are admitted, and sorted by name.
	Items []ContentItem `json:"items,omitempty"`
	// Excluded has exact names, unlike that of tools.
	Excluded []Exclusion `json:"excluded,omitempty"`
	// Definitions is the key that holds an object with the definitions by name, as far as there was room for them.
	// It also has the Alternatives of skills, by digest, since they name the files that may be served.
	Definitions string `json:"definitions,omitempty"`
	// Omitted is true if there was no room for Items, Excluded and Approved.
	Omitted bool `json:"omitted,omitzero"`
}

// ContentRules are about content that the operator has not seen, such as a prompt that only some callers get.
type ContentRules struct {
	// Closed names the kinds of which only what the catalog names may be served. Any other content passes, unless it
	// is excluded. The kinds are instructions, prompt, template, view and skill.
	Closed []string `json:"closed,omitempty"`
	// Exclude holds patterns of names, in which * is any text and ? one character. One may match PlainResources.
	Exclude []string `json:"exclude,omitempty"`
	// Approved holds, by name, the digests that may be served too, if the definition passes the static rules.
	Approved map[string][]string `json:"approved,omitempty"`
}

// PlainResources is the name of all resources that are neither views nor the files of skills, and of their templates.
const PlainResources = "resources"

// ContentItem is admitted content.
type ContentItem struct {
	Name   string `json:"name"`
	Digest string `json:"digest"`
	// Pinned is true if the server's definition awaits approval, and callers must get the catalog's in its place.
	Pinned bool `json:"pinned,omitzero"`
	// HeldDigest may be set if it is pinned. It is that of the definition that the operator was listed.
	HeldDigest string `json:"heldDigest,omitempty"`
	// Rules are those that fired without excluding it.
	Rules []string `json:"rules,omitempty"`
	// Alternatives are the digests of the other definitions that replicas list, and that pass too.
	Alternatives []string `json:"alternatives,omitempty"`
}

// Need is something that a reader must do to make a tool safe.
type Need string

// The needs.
const (
	// NeedHeaders asks that every call passes CheckCall or CheckLegacyCall, since the server may not check its headers.
	NeedHeaders Need = "Headers"
	// NeedPin asks that callers get the catalog's definition in place of the server's, which is not approved.
	NeedPin Need = "Pin"
	// NeedCallRules asks that every call passes the index's Calls, as mcpadmit's guard evaluates them.
	NeedCallRules Need = "CallRules"
)

// Backend names an MCPBackend.
type Backend struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// Tool is an admitted or a guarded tool.
type Tool struct {
	Name   string `json:"name"`
	Digest string `json:"digest"`
	// Needs is set for a guarded tool.
	Needs []Need `json:"needs,omitempty"`
	// HeldOutline may be set for a pinned tool. It is the outline of the definition that the operator was listed.
	HeldOutline string `json:"heldOutline,omitempty"`
	// Rules are those that fired without excluding the tool, whatever their action.
	Rules   []string `json:"rules"`
	Headers []Header `json:"headers"`
	// Alternatives are the other definitions that replicas list, and that pass too. They are sorted by digest.
	Alternatives []Alternative `json:"alternatives,omitempty"`
	// Approved holds the sorted digests of further definitions that are approved, and that no replica lists.
	// Nothing has checked them: serve one only if it has the same headers, and passes the static rules.
	// Each may be the digest of a definition with its required, enum and type sorted, which stands for any order.
	Approved []string `json:"approved,omitempty"`
}

// Alternative is another admitted definition of a tool. The catalog does not hold its text.
type Alternative struct {
	Digest string `json:"digest"`
	// Outline, if set, is a digest that ignores the output schema and the order of sets. The guard knows the
	// definition by it where a replica sorts otherwise, or an SDK changes that schema for older callers.
	Outline string `json:"outline,omitempty"`
	// OutputOutline is a like digest of the output schema alone. It is set with Outline, if there is such a schema.
	OutputOutline string   `json:"outputOutline,omitempty"`
	Headers       []Header `json:"headers"`
}

// Header is an argument that clients mirror into the header "Mcp-Param-" + Name.
type Header struct {
	Name string `json:"name"`
	// Path is the chain of property names that leads to the argument.
	Path []string `json:"path"`
	// Type is "string", "integer" or "boolean".
	Type        string      `json:"type"`
	Enforcement Enforcement `json:"enforcement"`
}

// Enforcement is what probing showed, whatever the backend's rule overrides.
type Enforcement string

// A gateway may act on a header without reading the body only if it is Enforced.
const (
	Enforced    Enforcement = "Enforced"
	NotEnforced Enforcement = "NotEnforced"
	Unverified  Enforcement = "Unverified"
)

// Exclusion is a listed tool that is not admitted. Its name is escaped and bounded, for display.
type Exclusion struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}
