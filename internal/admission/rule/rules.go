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

// Guard is the action that takes the place of a default Exclude behind a guard that makes up for the fault.
const Guard Action = "Guard"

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
	Locked bool
	// Guardable rules have the action Guard for a backend with spec.guard, unless an override or a policy says otherwise.
	Guardable   bool
	Explanation string
	Fix         string
}

// Standing returns the default action, and whether it is locked.
func (r *Rule) Standing() string {
	if r.Locked {
		return string(r.Default) + ", locked"
	}
	if r.Guardable {
		return string(r.Default) + ", or guarded"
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
		Explanation: "The definition does not match the specification's `Tool` type, which needs a name, " +
			"an `inputSchema` of type `object`, and fields of the right types. The rule also fires if the definition " +
			"is not valid JSON in UTF-8, as with `NaN` or `Infinity`, has a key twice, or repeats one of the tool's " +
			"own fields in another letter case. " +
			"The TypeScript and Python clients refuse the whole list if it contains one such tool.",
		Fix: "Give the field the shape that the MCP Tool schema defines, or leave it out if it is optional.",
	})
	ToolTooLarge = define(Rule{
		Name: "ToolTooLarge", Kind: Static, Default: Exclude, Locked: true,
		Explanation: "The definition exceeds a size limit. A tool may have 256 KiB, 64 levels of nested schemas, " +
			"10,000 subschemas, a name of 512 bytes and 100 headers. The paths to all of its annotated properties " +
			"may have 400 steps together, and the names of those headers and properties may have 8 KiB together.",
		Fix: "Split the tool, or share repeated schemas through $defs.",
	})
	MalformedContent = define(Rule{
		Name: "MalformedContent", Kind: Static, Default: Exclude, Locked: true,
		Explanation: "The instructions are not a string, or a prompt, a template or a skill lacks the member that " +
			"names it. The rule also fires if the definition is not valid JSON in UTF-8, or has a key twice.",
		Fix: "Give the content the shape that its specification defines.",
	})
	ContentTooLarge = define(Rule{
		Name: "ContentTooLarge", Kind: Static, Default: Exclude, Locked: true,
		Explanation: "The content is over the limit for its kind, which the finding names.",
		Fix:         "Shorten it, or split it.",
	})
	UnverifiableSkill = define(Rule{
		Name: "UnverifiableSkill", Kind: Static, Default: Warn, Locked: true,
		Explanation: "The skill gives no digests of its files, as with `\"resources\": \"dynamic\"`, so its files " +
			"can change unseen. Where approval is required, the rule excludes the skill.",
		Fix: "List each file of the skill with its SHA-256 digest.",
	})
	DuplicateToolName = define(Rule{
		Name: "DuplicateToolName", Kind: Static, Default: Exclude, Locked: true,
		Explanation: "The server lists different definitions under the same name, " +
			"so nobody can tell which one a call reaches. All of them are excluded. " +
			"Identical copies are treated as one. The same holds for content, but templates that share a " +
			"`uriTemplate` get only a warning, unless they must be approved or validated.",
		Fix: "Give each definition its own name.",
	})
	InvalidHeaderName = define(Rule{
		Name: "InvalidHeaderName", Kind: Static, Default: Exclude, Locked: true,
		Explanation: "An `x-mcp-header` value is not a string, is empty, " +
			"or is not a valid HTTP header name (an RFC 9110 token). " +
			"Clients and gateways use the value as part of a header name.",
		Fix: `Use letters, digits and hyphens, such as "Tenant-Id".`,
	})
	DuplicateHeaderName = define(Rule{
		Name: "DuplicateHeaderName", Kind: Static, Default: Exclude, Locked: true,
		Explanation: "Two `x-mcp-header` values of one tool are equal, ignoring case.",
		Fix:         "Give each annotated property its own header name.",
	})
	InvalidHeaderType = define(Rule{
		Name: "InvalidHeaderType", Kind: Static, Default: Exclude, Locked: true,
		Explanation: "A property has `x-mcp-header`, and its `type` is not exactly `\"string\"`, " +
			"`\"integer\"` or `\"boolean\"`. That includes a list of types, which zod's `nullable()` produces, " +
			"and a missing type, which pydantic's `Optional` produces. Clients drop such tools.",
		Fix: `Set type to "string", "integer" or "boolean" (for an optional argument, leave it out of required), ` +
			`or remove the annotation.`,
	})
	UnreachableHeader = define(Rule{
		Name: "UnreachableHeader", Kind: Static, Default: Exclude, Locked: true,
		Explanation: "An `x-mcp-header` is in a place where clients do not accept it: on the root of the schema, " +
			"or below any keyword other than `properties`, such as `items`, `anyOf` or `$defs`. " +
			"The rule ignores a property that is itself named `x-mcp-header`, " +
			"and that key inside a value such as `default`.",
		Fix: "Move the annotation to a top-level property, or to one that is nested only through the keyword " +
			"properties (inline any $ref). Otherwise remove it.",
	})
	InvalidSchema = define(Rule{
		Name: "InvalidSchema", Kind: Static, Default: Exclude,
		Explanation: "The input or output schema is not valid JSON Schema, " +
			"or has a `$ref` whose target is missing or outside the schema. The dialects from draft-04 to 2020-12 " +
			"are supported, and 2020-12 is the default. " +
			"mcpadmit never loads a reference from the network or from disk.",
		Fix: "Correct the keyword, or name the dialect that you mean in $schema.",
	})
	BreaksClients = define(Rule{
		Name: "BreaksClients", Kind: Static, Default: Exclude,
		Explanation: "Because of this one tool, a current client of an official SDK refuses the whole tool list. " +
			"Behind a gateway, that client loses the tools of every server. There are four causes: " +
			"a top-level property whose schema is `true` or `false`; a number or a nesting depth that a client " +
			"cannot parse; an output schema that the TypeScript 1 client cannot compile; and an output schema whose " +
			"root type is not `object`, on a protocol before 2026-07-28.",
		Fix: "Change the part of the definition that the finding points to. " +
			"If you use none of the affected clients, set BreaksClients to Warn in spec.rules.",
	})
	HiddenCharacters = define(Rule{
		Name: "HiddenCharacters", Kind: Static, Default: Exclude,
		Explanation: "The definition contains Unicode tag characters, bidirectional overrides or terminal escapes. " +
			"These can hide text from a person while the model still reads it. Every field except `_meta` and " +
			"`icons` is checked. Emoji, regional flags and right-to-left scripts are allowed.",
		Fix: "Remove the characters. If you did not put them there, treat the server as compromised.",
	})
	CredentialEchoed = define(Rule{
		Name: "CredentialEchoed", Kind: Static, Default: Exclude,
		Explanation: "The definition contains a credential that mcpadmit sent to the server. " +
			"Credentials of 16 or more characters are detected. Even if the rule is set to Warn or Ignore, " +
			"the credential is replaced with `[redacted]` before the tool is hashed or stored.",
		Fix: "Stop copying request headers into tool definitions, and rotate the credential.",
	})
	AppOnlyToolRequiresHeaders = define(Rule{
		Name: "AppOnlyToolRequiresHeaders", Kind: Static, Default: Warn,
		Explanation: "The tool declares a header, but only MCP Apps views call it, " +
			"because `_meta.ui.visibility` does not list `model`. A view cannot set headers, " +
			"so its calls fail unless the host adds them. " +
			"The rule only warns, because excluding the tool would break the view on hosts that do add them.",
		Fix: "Remove x-mcp-header from tools that are called only by MCP Apps views.",
	})
	SensitiveHeader = define(Rule{
		Name: "SensitiveHeader", Kind: Static, Default: Warn,
		Explanation: "An argument that looks like a password, an API key or an access token is copied into a header, " +
			"where proxies can see and log it.",
		Fix: "Remove x-mcp-header from this property.",
	})
	FragileHeaderName = define(Rule{
		Name: "FragileHeaderName", Kind: Static, Default: Warn,
		Explanation: "The header name has a character, such as `_` or `.`, " +
			"for which common proxies (nginx by default) drop the header.",
		Fix: "Use only letters, digits and hyphens.",
	})
	UnusualToolName = define(Rule{
		Name: "UnusualToolName", Kind: Static, Default: Warn,
		Explanation: "The name does not match `[A-Za-z0-9_.-]{1,128}`. Some clients and gateways refuse other names.",
		Fix:         "Use at most 128 letters, digits, underscores, dots and hyphens.",
	})
	UnportableSchema = define(Rule{
		Name: "UnportableSchema", Kind: Static, Default: Warn,
		Explanation: "Some validators misread or refuse the schema. There are four causes: " +
			"a pattern that RE2 (which lacks lookaround and backreferences) or JavaScript's Unicode mode refuses; a " +
			"nested property whose schema is `true` or `false`; a minimum or maximum beyond 2^53; and an output " +
			"schema whose root type is not `object`, which only protocol 2026-07-28 allows. " +
			"Where BreaksClients reports the same place, this rule's warning is left out.",
		Fix: "Use a simpler pattern, write the schema as an object, or keep the minimum and maximum within 2^53.",
	})
	ModelIncompatible = define(Rule{
		Name: "ModelIncompatible", Kind: Static, Default: Warn,
		Explanation: "A model API is reported to refuse every request that offers this tool. " +
			"The message names the API. The causes are an array whose `items` is missing or is a list, " +
			"a keyword such as `anyOf` at the root, an unusual top-level property name, an empty string in an enum, " +
			"an empty description, and a name that has a dot or more than 64 characters. " +
			"These come from public bug reports, and have not been tested against the APIs.",
		Fix: "Change the part of the definition that the finding points to. " +
			"If your callers use that API, set the rule to Exclude.",
	})
	InvalidAppResource = define(Rule{
		Name: "InvalidAppResource", Kind: Static, Default: Warn,
		Explanation: "`_meta.ui.resourceUri` is not a `ui://` URI, so MCP Apps hosts cannot show the tool's view.",
		Fix:         "Serve the view as a resource with a ui:// URI, and set resourceUri to that URI.",
	})
	DispatcherTool = define(Rule{
		Name: "DispatcherTool", Kind: Static, Default: Warn,
		Explanation: "The tool takes the name of another tool, and arguments for it. Through it, a caller can run a " +
			"tool that is excluded, or get around that tool's call rules. " +
			"The warning ends once a call rule with the action Deny compares that property with some text, " +
			"so test that rule. If several properties may name a tool, it stays until you set it to Ignore.",
		Fix: "Add a call rule to spec.calls that lists the names that the tool may be given, or exclude the tool.",
	})
	UnstableDefinition = define(Rule{
		Name: "UnstableDefinition", Kind: Static, Default: Warn,
		Explanation: "The server gave different definitions of one item in listings on one connection, as it does " +
			"if a description holds the time. Each check then rewrites the catalog, and no approval lasts. " +
			"The order of `required`, `enum` and `type` does not count. The operator looks for this when a list " +
			"has changed, so the warning starts with the second check. Instructions also get it after three checks " +
			"in a row have each found a new text.",
		Fix: "Make the server list the same definition each time, without a time, a counter or a random order.",
	})
	HeaderNotEnforced = define(Rule{
		Name: "HeaderNotEnforced", Kind: Probed, Default: Exclude, Guardable: true,
		Explanation: "The server accepts a call whose header is missing, or differs from the argument in the body. " +
			"So a caller can show one value to a gateway, and pass another to the tool. " +
			"The specification requires the server to refuse such a call with HTTP 400 and error -32020.",
		Fix: "Enforce with spec.guard, remove the annotation, or have the server check it. " +
			"Use go-sdk 1.9.1+, Python's MCPServer 2.3.0+, TypeScript's McpServer (not Server), " +
			"or mcp-go without boolean schemas.",
	})
	OrphanHeaderAccepted = define(Rule{
		Name: "OrphanHeaderAccepted", Kind: Probed, Default: Exclude, Guardable: true,
		Explanation: "The server accepts a call that has the header but leaves out the matching argument, " +
			"and that argument is optional. " +
			"So a gateway authorizes the value in the header, while the tool runs with its default value.",
		Fix: "Make the argument required, or make the server refuse a header whose argument is absent. " +
			"With spec.guard, the guard refuses it instead.",
	})
	HonestHeaderRejected = define(Rule{
		Name: "HonestHeaderRejected", Kind: Probed, Default: Exclude,
		Explanation: "The server reports a header mismatch (error -32020) even when the headers match the body, " +
			"so no client can call the tool. The usual cause is a proxy that drops the headers.",
		Fix: "Make every proxy in front of the server forward Mcp-Param-* headers (nginx drops names with _ or .).",
	})
	HeaderUnverified = define(Rule{
		Name: "HeaderUnverified", Kind: Probed, Default: Exclude, Guardable: true,
		Explanation: "The tool declares a header, and mcpadmit does not know whether the server enforces it. " +
			"Either the probe was inconclusive, or it has not run. The message says why.",
		Fix: "Test the tool with mcpadmit check URL --live TOOL, which may run it. " +
			"Or set spec.guard, so that the guard checks the headers. To accept the risk, set HeaderUnverified to Warn in spec.rules.",
	})
	RequiredOrphanHeaderAccepted = define(Rule{
		Name: "RequiredOrphanHeaderAccepted", Kind: Probed, Default: Warn,
		Explanation: "The server accepts a call that has the header but leaves out the matching argument. " +
			"The argument and all objects around it are required, so schema validation should still stop the call.",
		Fix: "Make sure that the server validates arguments, or make it refuse a header whose argument is absent.",
	})
	UnsafeIntegerAccepted = define(Rule{
		Name: "UnsafeIntegerAccepted", Kind: Probed, Default: Warn,
		Explanation: "The tool copies an integer argument into a header, and its schema allows values beyond 2^53. " +
			"For such values, the server does not notice that the header differs from the body. " +
			"So a gateway may see one ID while the tool gets another.",
		Fix: "Give the property a minimum and a maximum within 9007199254740991, and validate them. " +
			"Or make it a string.",
	})
	NoToolsListed = define(Rule{
		Name: "NoToolsListed", Kind: Backend, Default: Warn,
		Explanation: "The server answers with an empty tool list. The exported gateway objects then deny every tool.",
		Fix: "Check that the server registers its tools, and that the credentials that mcpadmit " +
			"uses may list them.",
	})
	HiddenToolUnchecked = define(Rule{
		Name: "HiddenToolUnchecked", Kind: Backend, Default: Warn,
		Explanation: "A hidden tool is one that the server has, but does not list for mcpadmit's credentials. " +
			"The server did not check the headers of a call to such a tool. Because the probe does not run the tool, " +
			"it gets the same result if the tool does not exist, or if the server would refuse the call later.",
		Fix: "Make the server check the headers of tools that it hides, or refuse calls to them, " +
			"as mcpadmit's guard does. To confirm the fault, use mcpadmit check --live, which may run the tool.",
	})
	StandardHeadersNotEnforced = define(Rule{
		Name: "StandardHeadersNotEnforced", Kind: Backend, Default: Warn,
		Explanation: "The server does not compare `Mcp-Method` or `Mcp-Name` with the body. " +
			"It accepted `tools/list` with a wrong `Mcp-Method`, or did not notice a wrong `Mcp-Name` on a " +
			"call to a made-up tool.",
		Fix: "Make the server compare Mcp-Method and Mcp-Name with the body. " +
			"Until then, gateways must read the body, as mcpadmit's guard does.",
	})
	RepeatedHeaderAccepted = define(Rule{
		Name: "RepeatedHeaderAccepted", Kind: Backend, Default: Warn,
		Explanation: "The server accepts a call that has the same `Mcp-Param` header twice, with different values. " +
			"A gateway may read one value while the server checks the other.",
		Fix: "Make the server or the gateway refuse repeated Mcp-Param headers, " +
			"or put mcpadmit's guard in front of the server.",
	})
	LegacyProtocolAccepted = define(Rule{
		Name: "LegacyProtocolAccepted", Kind: Backend, Default: Warn,
		Explanation: "The server's tools declare headers, but the server also accepts a protocol version before " +
			"2026-07-28, on which headers are never checked. A caller can use that version to get around the checks.",
		Fix: "Put mcpadmit's guard in front of the server, or make the gateway or the server refuse protocols before " +
			"2026-07-28. The warning stays behind a guard, since it is about the server.",
	})
	ListedThroughGuard = define(Rule{
		Name: "ListedThroughGuard", Kind: Backend, Default: Warn, Locked: true,
		Explanation: "The URL leads through mcpadmit's guard, which shows only the tools and definitions that are " +
			"admitted already. So the operator would never see a change. A managed guard is not moved to such a URL.",
		Fix: "Set spec.url to the server itself, and send only callers to the guard.",
	})
	GuardOnlyAudits = define(Rule{
		Name: "GuardOnlyAudits", Kind: Backend, Default: Warn, Locked: true,
		Explanation: "The guard only logs what it would refuse. Excluded tools can be called through it, and the " +
			"headers of guarded tools are not enforced.",
		Fix: "When the guard's log shows no refusal of your usual traffic, set spec.guard.audit to false.",
	})
	ContentNotListed = define(Rule{
		Name: "ContentNotListed", Kind: Backend, Default: Warn, Locked: true,
		Explanation: "The server lists its tools, but its prompts, templates, views or skills cannot be listed. " +
			"Those of the last good listing keep their verdicts, and no tool is affected.",
		Fix: "Fix the server's handler, or stop declaring the capability. " +
			"If spec.content.unlisted names what the server lacks, remove that name.",
	})
	ContentNotEnforced = define(Rule{
		Name:    "ContentNotEnforced",
		Kind:    Backend,
		Default: Warn,
		Locked:  true,
		Explanation: "The server has content, approval is required or some content is excluded, and there is no " +
			"`spec.guard`. Exports filter only tools, so callers get whatever content the server sends.",
		Fix: "Set spec.guard, and send callers to the guard. For a guard that you run yourself, set its mode to External.",
	})
	CallRuleMismatch = define(Rule{
		Name: "CallRuleMismatch", Kind: Backend, Default: Warn, Locked: true,
		Explanation: "A call rule reads an argument that none of its tools declares, or one of the " +
			"backend's own rules matches no listed tool. Such a rule may refuse every call, or none.",
		Fix: "Correct the rule's expression or its tools. The server may have renamed the argument.",
	})
	FilteredByPolicy = define(Rule{
		Name: "FilteredByPolicy", Kind: Policy, Default: Exclude, Locked: true,
		Explanation: "The tool's name matches `spec.tools.exclude`, or does not match `spec.tools.include`. " +
			"Content is left out by `spec.content.exclude`.",
		Fix: "To admit it, change spec.tools.",
	})
	PolicyViolation = define(Rule{
		Name: "PolicyViolation", Kind: Policy, Default: Exclude, Locked: true,
		Explanation: "A validation of an MCPPolicy evaluates to false for the tool, or ends in an error. " +
			"The message names the policy and the validation.",
		Fix: "Change the definition, or ask the owner of the policy for an exception.",
	})
	GuardRequired = define(Rule{
		Name: "GuardRequired", Kind: Policy, Default: Exclude, Locked: true,
		Explanation: "A call rule of an MCPPolicy applies to the tool, and the backend has no guard to enforce it.",
		Fix:         "Set spec.guard, and send callers to the guard.",
	})
	CallRules = define(Rule{
		Name: "CallRules", Kind: Policy, Default: Guard, Locked: true,
		Explanation: "A call rule with the action Deny applies to the tool. " +
			"So only the guard serves it, and exports leave it out.",
		Fix: "Nothing is needed, as long as callers go through the guard.",
	})
	PolicyNotReady = define(Rule{
		Name: "PolicyNotReady", Kind: Policy, Default: Exclude, Locked: true,
		Explanation: "An MCPPolicy or a call rule does not compile, which excludes only new and changed tools. " +
			"Or a policy needs the tool's definition, and that is not stored.",
		Fix: "Ask the owner of the policy to fix what its Ready condition reports.",
	})
	PolicyAudit = define(Rule{
		Name: "PolicyAudit", Kind: Policy, Default: Warn, Locked: true,
		Explanation: "An MCPPolicy in Audit mode would exclude the tool in Enforce mode. " +
			"The message names the rule that would exclude it.",
		Fix: "Fix the cause, or get an exception, before the policy is enforced.",
	})
	PolicyException = define(Rule{
		Name: "PolicyException", Kind: Policy, Default: Ignore, Locked: true,
		Explanation: "An exception in an MCPPolicy waives a validation, a floor or a call rule for the tool. " +
			"`why` names the exception, its reason and its expiry.",
		Fix: "Fix what the exception waives, before it expires.",
	})
	Pinned = define(Rule{
		Name: "Pinned", Kind: Policy, Default: Warn,
		Explanation: "The tool has changed and awaits approval. The guard keeps it in service with its approved " +
			"definition, since no argument is gone, retyped or newly required, and no privilege is wider. " +
			"With Exclude, the tool is held instead.",
		Fix: "Review it with kubectl mcpadmit diff, then add its digest with kubectl mcpadmit approve.",
	})
	NotApproved = define(Rule{
		Name: "NotApproved", Kind: Policy, Default: Exclude, Locked: true,
		Explanation: "Approval is required, by `spec.approval.required` or by an MCPPolicy, " +
			"and the digest is not in `spec.approval`. The tool or the content is held until someone approves it.",
		Fix: "Review it with kubectl mcpadmit diff, then add its digest with kubectl mcpadmit approve.",
	})
	AdmissionPending = define(Rule{
		Name: "AdmissionPending", Kind: Policy, Default: Exclude, Locked: true,
		Explanation: "The tool is new, and nothing speaks against it so far. It waits until every replica lists it, " +
			"and has been probed. The message says what it waits for. It gets no Event and no entry in the history.",
		Fix: "Wait for the rollout to finish. If the tool keeps waiting, see the condition ReplicasAgree.",
	})
	CatalogExpired = define(Rule{
		Name: "CatalogExpired", Kind: Policy, Default: Exclude, Locked: true,
		Explanation: "Checks have failed for longer than `spec.staleAfter`, " +
			"or the last successful check is older than the `maxCatalogAge` of an MCPPolicy. " +
			"So the catalog was emptied.",
		Fix: "Fix what the Reachable condition reports. The next successful check readmits the tool.",
	})
	CatalogTooLarge = define(Rule{
		Name: "CatalogTooLarge", Kind: Policy, Default: Exclude, Locked: true,
		Explanation: "The tools that pass do not fit in a ConfigMap, even without their definitions. " +
			"Tools that were already in the catalog stay, and no others are added.",
		Fix: "Admit fewer tools with spec.tools, or split the backend.",
	})
)
