// Package rule defines the rules as values and runs the static ones. It does no I/O.
package rule

// Action is what a finding does to its tool.
type Action string

// The actions that a rule has by default or by override.
const (
	Exclude Action = "Exclude"
	Warn    Action = "Warn"
	Ignore  Action = "Ignore"
)

// Kind says what a rule looks at.
type Kind string

// The kinds of rule.
const (
	Static  Kind = "static"  // a tool's definition
	Probed  Kind = "probed"  // how the server treats a tool's headers
	Backend Kind = "backend" // the server as a whole; Exclude withholds all its tools
	Policy  Kind = "policy"  // the choices of an MCPBackend or an MCPPolicy; not a fault of the tool
)

// Rule is one reason to exclude a tool or warn about it.
type Rule struct {
	Name    string
	Kind    Kind
	Default Action
	// Locked rules take no override.
	Locked      bool
	Explanation string
	Fix         string
}

// Standing returns the default action, and whether it is locked.
func (r *Rule) Standing() string {
	if r.Locked {
		return string(r.Default) + ", locked"
	}
	return string(r.Default)
}

// All lists the rules in the order in which they are reported.
var All []*Rule

var rank = map[string]int{}

func define(r Rule) *Rule {
	rank[r.Name] = len(All)
	All = append(All, &r)
	return &r
}

// Named returns the rule of that name, or nil.
func Named(name string) *Rule {
	if i, ok := rank[name]; ok {
		return All[i]
	}
	return nil
}

// The rules. docs/rules.md is generated from them.
var (
	MalformedTool = define(Rule{
		Name: "MalformedTool", Kind: Static, Default: Exclude, Locked: true,
		Explanation: "The definition is not the specification's `Tool` shape (a name, an `inputSchema` of type `object`, fields of the right types), is not valid UTF-8, or has a JSON key twice (one of its own fields, also in another case). The TypeScript and Python clients refuse a whole list that holds one such tool.",
		Fix:         "Give the field the shape that the MCP Tool schema defines, or leave it out if it is optional.",
	})
	ToolTooLarge = define(Rule{
		Name: "ToolTooLarge", Kind: Static, Default: Exclude, Locked: true,
		Explanation: "The definition is over 256 KiB, 64 schema levels or 10,000 subschemas, or its name is over 512 bytes. Or it declares more than 100 headers, or its headers together have more than 400 properties on their paths or 8 KiB of names.",
		Fix:         "Split the tool, or share repeated schemas through $defs.",
	})
	DuplicateToolName = define(Rule{
		Name: "DuplicateToolName", Kind: Static, Default: Exclude, Locked: true,
		Explanation: "Differing definitions share a name, so nobody can tell which one a call reaches. All are excluded. Identical copies count once.",
		Fix:         "Give each tool its own name.",
	})
	InvalidHeaderName = define(Rule{
		Name: "InvalidHeaderName", Kind: Static, Default: Exclude, Locked: true,
		Explanation: "An `x-mcp-header` value is not a string, is empty, or is not an RFC 9110 token. It becomes a header name in every client and gateway.",
		Fix:         `Use letters, digits and hyphens, such as "Tenant-Id".`,
	})
	DuplicateHeaderName = define(Rule{
		Name: "DuplicateHeaderName", Kind: Static, Default: Exclude, Locked: true,
		Explanation: "Two `x-mcp-header` values of one tool are equal, ignoring case.",
		Fix:         "Give each annotated property its own header name.",
	})
	InvalidHeaderType = define(Rule{
		Name: "InvalidHeaderType", Kind: Static, Default: Exclude, Locked: true,
		Explanation: "The `type` of an annotated property is not exactly `\"string\"`, `\"integer\"` or `\"boolean\"`. A list of types (zod's `nullable()`) and no type (pydantic's `Optional`) fail too: clients drop such tools.",
		Fix:         `Set type to "string", "integer" or "boolean" (for an optional argument, leave it out of required), or remove the annotation.`,
	})
	UnreachableHeader = define(Rule{
		Name: "UnreachableHeader", Kind: Static, Default: Exclude, Locked: true,
		Explanation: "An `x-mcp-header` is on the root, or on a subschema that `properties` steps alone do not reach. A property of that name, or the key inside data such as `default`, is no annotation.",
		Fix:         "Move the annotation to a property that is reached from the root through properties alone (inline any $ref), or remove it.",
	})
	InvalidSchema = define(Rule{
		Name: "InvalidSchema", Kind: Static, Default: Exclude,
		Explanation: "The input or output schema is invalid in its dialect (draft-04 to 2020-12, which is the default), or has a dangling or external `$ref`. References are never loaded, from the network or from disk.",
		Fix:         "Correct the keyword, or name the dialect that you mean in $schema.",
	})
	BreaksClients = define(Rule{
		Name: "BreaksClients", Kind: Static, Default: Exclude,
		Explanation: "A current client of an official SDK refuses the whole list for this one tool. Behind a gateway, that costs it every server's tools. The causes are a boolean schema for a top-level property, a number or a depth that a client cannot parse, an output schema that the TypeScript 1 client cannot compile, and one whose root is no object on a protocol before 2026-07-28.",
		Fix:         "Change what the message names. If no such client reads this list, set BreaksClients to Warn in spec.rules.",
	})
	HiddenCharacters = define(Rule{
		Name: "HiddenCharacters", Kind: Static, Default: Exclude,
		Explanation: "Text that the model reads (all but `_meta` and `icons`) holds Unicode tag characters, bidi overrides or terminal escapes, which hide it from people. Emoji, subdivision flags and right-to-left scripts pass.",
		Fix:         "Remove the characters. If you did not put them there, treat the server as compromised.",
	})
	CredentialEchoed = define(Rule{
		Name: "CredentialEchoed", Kind: Static, Default: Exclude,
		Explanation: "The definition holds a credential of 16 or more characters that mcpadmit sent. Whatever the action, the credential is replaced with `[redacted]` before the tool is digested or stored.",
		Fix:         "Stop copying request headers into tool definitions, and rotate the credential.",
	})
	AppOnlyToolRequiresHeaders = define(Rule{
		Name: "AppOnlyToolRequiresHeaders", Kind: Static, Default: Warn,
		Explanation: "`_meta.ui.visibility` is a list without `model`, and the tool declares a header. Only MCP Apps views call it, and a view cannot set headers, so calls fail on hosts that do not add them. Excluding it would break the view on hosts that do.",
		Fix:         "Remove x-mcp-header from tools that only views call.",
	})
	SensitiveHeader = define(Rule{
		Name: "SensitiveHeader", Kind: Static, Default: Warn,
		Explanation: "A password, API key or access token is mirrored into a header, where proxies see and log it.",
		Fix:         "Remove x-mcp-header from this property.",
	})
	FragileHeaderName = define(Rule{
		Name: "FragileHeaderName", Kind: Static, Default: Warn,
		Explanation: "The header name has a character, such as `_` or `.`, for which common proxies (nginx by default) drop the header.",
		Fix:         "Use only letters, digits and hyphens.",
	})
	UnusualToolName = define(Rule{
		Name: "UnusualToolName", Kind: Static, Default: Warn,
		Explanation: "The name is outside `[A-Za-z0-9_.-]{1,128}`, which some clients and gateways require.",
		Fix:         "Use at most 128 letters, digits, underscores, dots and hyphens.",
	})
	UnportableSchema = define(Rule{
		Name: "UnportableSchema", Kind: Static, Default: Warn,
		Explanation: "Some validators misread or refuse the schema, though no measured client loses the list. It has a pattern that RE2 refuses (lookaround, backreferences) or that JavaScript's Unicode mode does, a boolean schema for a nested property, or a bound past 2^53. Or it is an output schema whose root is no object, which only protocol 2026-07-28 allows.",
		Fix:         "Say the same with a plain pattern, an object schema or a bound within 2^53.",
	})
	ModelIncompatible = define(Rule{
		Name: "ModelIncompatible", Kind: Static, Default: Warn,
		Explanation: "A model API is reported to refuse every request that offers this tool. The message names the API. The causes are an array without `items` or with a list of them, a combination such as `anyOf` at the root, an unusual top-level property name, an empty string in an enum, an empty description, and a name that has a dot or over 64 characters. These rest on public bug reports, and are not measured.",
		Fix:         "Change what the message names, or set the rule to Exclude if your callers use that API.",
	})
	InvalidAppResource = define(Rule{
		Name: "InvalidAppResource", Kind: Static, Default: Warn,
		Explanation: "`_meta.ui.resourceUri` is not a `ui://` URI, so MCP Apps hosts cannot show the tool's view.",
		Fix:         "Serve the view as a resource with a ui:// URI, and name that.",
	})
	HeaderNotEnforced = define(Rule{
		Name: "HeaderNotEnforced", Kind: Probed, Default: Exclude,
		Explanation: "A header that differs from the body, or is missing, gets past the server's check. A caller can show a gateway one value and the tool another.",
		Fix:         "Make the server answer 400 with -32020 (go-sdk: use 1.9.1 or later; mcp-go: no property schema of true; TypeScript: McpServer, not Server; Python: MCPServer 2.3.0 or later), or remove the annotation.",
	})
	OrphanHeaderAccepted = define(Rule{
		Name: "OrphanHeaderAccepted", Kind: Probed, Default: Exclude,
		Explanation: "A header for an absent argument gets past the server's check, and the argument is optional. A gateway sees a narrow call, and the tool runs with its default.",
		Fix:         "Make the argument required, or make the server refuse a header whose argument is absent.",
	})
	HonestHeaderRejected = define(Rule{
		Name: "HonestHeaderRejected", Kind: Probed, Default: Exclude,
		Explanation: "Headers that match the body get -32020, so no client can call the tool. Usually a proxy drops them.",
		Fix:         "Make every proxy in front of the server forward Mcp-Param-* headers (nginx drops names with _ or .).",
	})
	HeaderUnverified = define(Rule{
		Name: "HeaderUnverified", Kind: Probed, Default: Exclude,
		Explanation: "The tool declares a header, and the probe could not or may not tell whether it is enforced. The message says why.",
		Fix:         "Settle it with mcpadmit check URL --live TOOL, which may run the tool; to accept the risk, set HeaderUnverified to Warn in spec.rules.",
	})
	RequiredOrphanHeaderAccepted = define(Rule{
		Name: "RequiredOrphanHeaderAccepted", Kind: Probed, Default: Warn,
		Explanation: "A header for an absent argument gets past the server's check, but the argument is required all along its path, so schema validation should stop the call.",
		Fix:         "Make sure that the server validates arguments, or make it refuse a header whose argument is absent.",
	})
	UnsafeIntegerAccepted = define(Rule{
		Name: "UnsafeIntegerAccepted", Kind: Probed, Default: Warn,
		Explanation: "The tool mirrors an integer whose schema allows values past 2^53, and the server lets a lie about such a value pass. A gateway may see one ID in the header, and the tool get another.",
		Fix:         "Give the property a minimum and a maximum within 9007199254740991, and validate them. Or make it a string.",
	})
	NoToolsListed = define(Rule{
		Name: "NoToolsListed", Kind: Backend, Default: Warn,
		Explanation: "The server answers, and its list is empty. Exports then deny every tool.",
		Fix:         "Check that the server registers its tools, and that this identity may see them.",
	})
	HiddenToolUnchecked = define(Rule{
		Name: "HiddenToolUnchecked", Kind: Backend, Default: Warn,
		Explanation: "The server does not check a hidden tool's headers for this caller. An inert probe cannot tell that from a tool that is absent or refused.",
		Fix:         "Check headers against the server's whole registry, not the caller's list, or refuse calls to hidden tools. mcpadmit check --live settles it.",
	})
	StandardHeadersNotEnforced = define(Rule{
		Name: "StandardHeadersNotEnforced", Kind: Backend, Default: Warn,
		Explanation: "`tools/list` passes with a wrong `Mcp-Method`, or a call to a made-up tool with a wrong `Mcp-Name`.",
		Fix:         "Make the server compare Mcp-Method and Mcp-Name with the body. Until then, gateways must read the body.",
	})
	RepeatedHeaderAccepted = define(Rule{
		Name: "RepeatedHeaderAccepted", Kind: Backend, Default: Warn,
		Explanation: "A second, differing line of an `Mcp-Param` header passes. A gateway may read the line that the server did not.",
		Fix:         "Make the server or the gateway refuse repeated Mcp-Param headers.",
	})
	LegacyProtocolAccepted = define(Rule{
		Name: "LegacyProtocolAccepted", Kind: Backend, Default: Warn,
		Explanation: "The backend declares headers, yet `initialize` opens a protocol version that never checks them.",
		Fix:         "Make the gateway refuse an MCP-Protocol-Version before 2026-07-28, or make the server refuse initialize and calls without it.",
	})
	FilteredByPolicy = define(Rule{
		Name: "FilteredByPolicy", Kind: Policy, Default: Exclude, Locked: true,
		Explanation: "`spec.tools` leaves the tool out.",
		Fix:         "To admit it, change spec.tools.",
	})
	PolicyViolation = define(Rule{
		Name: "PolicyViolation", Kind: Policy, Default: Exclude, Locked: true,
		Explanation: "A validation of an MCPPolicy is false for the tool, or fails on it. The message names the policy and the validation.",
		Fix:         "Change the tool, or ask the owner of the policy for an exception.",
	})
	PolicyNotReady = define(Rule{
		Name: "PolicyNotReady", Kind: Policy, Default: Exclude, Locked: true,
		Explanation: "An MCPPolicy cannot judge the tool, because the policy does not compile or the tool's definition is not at hand. A policy that does not compile keeps out only definitions that were not admitted before.",
		Fix:         "Ask the owner of the policy to fix what its Ready condition reports.",
	})
	PolicyAudit = define(Rule{
		Name: "PolicyAudit", Kind: Policy, Default: Warn, Locked: true,
		Explanation: "An MCPPolicy in Audit mode would exclude the tool in Enforce mode. The message names the rule that would exclude it.",
		Fix:         "Fix the cause, or get an exception, before the policy is enforced.",
	})
	NotApproved = define(Rule{
		Name: "NotApproved", Kind: Policy, Default: Exclude, Locked: true,
		Explanation: "`spec.approval.required` is set or an MCPPolicy requires approval, and the tool's digest is not listed. The tool is held.",
		Fix:         "Review it with kubectl mcpadmit diff, then add its digest with kubectl mcpadmit approve.",
	})
	CatalogExpired = define(Rule{
		Name: "CatalogExpired", Kind: Policy, Default: Exclude, Locked: true,
		Explanation: "Checks have failed for longer than `spec.staleAfter`, or the last good check is older than the `maxCatalogAge` of an MCPPolicy. So the catalog was emptied.",
		Fix:         "Fix what the Reachable condition reports. The next good check readmits the tool.",
	})
	CatalogTooLarge = define(Rule{
		Name: "CatalogTooLarge", Kind: Policy, Default: Exclude, Locked: true,
		Explanation: "The admitted tools do not fit a ConfigMap even without their definitions, so only those that were there before stay.",
		Fix:         "Admit fewer tools with spec.tools, or split the backend.",
	})
)
