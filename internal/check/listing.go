package check

import (
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/mcpadmit/mcpadmit/internal/admission/evidence"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// Listing is what the static rules made of a whole list. It keeps no definitions, and is never changed once made.
type Listing struct {
	URL         string
	Server      wire.Server
	Credentials string
	// Tools and Hidden are sorted by name. The content follows the tools.
	Tools, Hidden []*rule.Tool
	// ContentFailures and SkippedContent are the kinds of which the listing may lack some.
	ContentFailures map[*wire.Kind]*failure.Error
	SkippedContent  []*wire.Kind
	// HasSkills is true if the server declares that extension.
	HasSkills bool
	// HasReference is true if hidden tools may come from hiddenTools.referenceAuth.
	// ReferenceFailure is set if that could not list.
	HasReference     bool
	ReferenceFailure *failure.Error
	Cache            Cache

	thin func([]rule.Finding) []rule.Finding
}

// OnlyTools returns those without the content.
func (l *Listing) OnlyTools() []*rule.Tool {
	tools, _ := rule.SplitContent(l.Tools)
	return tools
}

// WithContentOf fills in, from an earlier listing, the content that could not be listed.
func (l *Listing) WithContentOf(earlier *Listing) *Listing {
	if len(l.ContentFailures) == 0 {
		return l
	}
	filled, isListed := *l, Names(l.Tools)
	filled.Tools = slices.Clone(l.Tools)
	for _, item := range earlier.Tools {
		if l.ContentFailures[rule.KindOf(item.Name)] != nil && !isListed[item.Name] {
			filled.Tools = append(filled.Tools, item)
		}
	}
	slices.SortFunc(filled.Tools, rule.Compare)
	return &filled
}

// expect takes spec.content.unlisted, and notes a failure for each kind of which a name is missing.
func (l *Listing) expect(unlisted []string) {
	for _, public := range unlisted {
		name := rule.ContentName(public)
		if !l.Covers(name) || slices.ContainsFunc(l.Tools, func(t *rule.Tool) bool { return t.Name == name }) {
			continue
		}
		missing := failure.New(failure.NotFound,
			"spec.content.unlisted names %s. The server does not declare its kind, "+
				"or the snapshot was saved without -f.", safetext.Quote(public))
		failures := map[*wire.Kind]*failure.Error{rule.KindOf(name): failure.From(missing)}
		maps.Copy(failures, l.ContentFailures)
		l.ContentFailures = failures
	}
}

// Covers reports whether the listing would have an item of this name, if the server had it.
func (l *Listing) Covers(name string) bool {
	kind := rule.KindOf(name)
	return l.ContentFailures[kind] == nil && !slices.Contains(l.SkippedContent, kind)
}

// Hash is the same for two listings that have the same definitions. Of an unstable one, only the outline counts.
func (l *Listing) Hash() [sha256.Size]byte {
	sum := sha256.New()
	for _, tool := range l.Tools {
		if tool.Has(rule.UnstableDefinition) {
			_, _ = io.WriteString(sum, outline(tool))
		} else {
			_, _ = io.WriteString(sum, tool.Digest)
		}
	}
	return [sha256.Size]byte(sum.Sum(nil))
}

// IsLike reports whether two listings have tools with the same outlines.
func (l *Listing) IsLike(other *Listing) bool {
	return slices.EqualFunc(l.Tools, other.Tools, func(a, b *rule.Tool) bool { return outline(a) == outline(b) })
}

// outline is a tool's name, its headers and the rules that it breaks.
func outline(tool *rule.Tool) string {
	parts := []string{tool.Name}
	for _, header := range tool.Headers {
		parts = append(parts, header.Name)
	}
	for _, finding := range tool.Findings {
		if finding.Rule != rule.UnstableDefinition.Name {
			parts = append(parts, finding.Rule)
		}
	}
	return fmt.Sprintf("%q", parts)
}

// WithDefinitions returns the listing with other definitions of some tools. replacement returns nil to keep a tool.
func (l *Listing) WithDefinitions(replacement func(*rule.Tool) []byte) *Listing {
	replaced := *l
	replaced.Tools, replaced.Hidden = slices.Clone(l.Tools), slices.Clone(l.Hidden)
	for _, tools := range [][]*rule.Tool{replaced.Tools, replaced.Hidden} {
		for i, tool := range tools {
			// Content has no sets, and the others' findings cannot be told from a definition alone.
			if tool.IsContent() || tool.Has(rule.DuplicateToolName) || tool.Has(rule.CredentialEchoed) ||
				tool.Has(rule.UnstableDefinition) {
				continue
			}
			if definition := replacement(tool); definition != nil {
				other, _ := inspectInTurn(definition, rule.Inspect, nil)
				other.Findings = l.thin(other.Findings)
				tools[i] = &other
			}
		}
	}
	replaced.applyProtocol()
	return &replaced
}

// applyProtocol adds the findings that depend on the server's protocol version.
func (l *Listing) applyProtocol() {
	if version := l.Server.ProtocolVersion; version == "" || version == wire.ModernVersion {
		return
	}
	for i, tool := range l.Tools {
		l.Tools[i] = tool.OnOlderProtocol()
	}
}

// Subject is the same for two listings if the probes of one speak for the other, given like servers.
func (l *Listing) Subject() string {
	return evidence.Listing{URL: l.URL, Server: l.Server, Credentials: l.Credentials, Tools: l.OnlyTools()}.Subject()
}

// StaticFacts returns what the listing shows without any probe.
func (l *Listing) StaticFacts() policy.Endpoint {
	facts := func(tools []*rule.Tool) []policy.Tool {
		if len(tools) == 0 {
			return nil
		}
		found := make([]policy.Tool, len(tools))
		for i, tool := range tools {
			found[i].Tool = *tool
		}
		return found
	}
	endpoint := policy.Endpoint{Tools: facts(l.Tools), Hidden: facts(l.Hidden), ListsNothing: len(l.OnlyTools()) == 0}
	if l.Server.IsBehindGuard {
		endpoint.Findings = []rule.Finding{rule.ListedThroughGuard.At("", "The list has come through a guard.")}
	}
	for _, kind := range wire.ContentKinds {
		if cause := l.ContentFailures[kind]; cause != nil {
			endpoint.Findings = append(
				endpoint.Findings,
				rule.ContentNotListed.At(
					"",
					"The %ss cannot be listed (%s). %s",
					kind.Name,
					cause.Reason,
					cause.Message,
				),
			)
		}
	}
	return endpoint
}

// StaticVerdict returns the most that probes can leave admitted. Its tools parallel the listing's.
func (l *Listing) StaticVerdict(p *policy.Policy) policy.Verdict {
	return policy.Decide(p, policy.Observation{Endpoints: []policy.Endpoint{l.StaticFacts()}})
}

// ForProbes picks the tools with headers that the static verdict has not excluded.
func (l *Listing) ForProbes(static policy.Verdict) evidence.Listing {
	listing := evidence.Listing{URL: l.URL, Server: l.Server, Credentials: l.Credentials, Tools: l.OnlyTools()}
	for i, tool := range l.Tools {
		if len(tool.Headers) > 0 && static.Tools[i].Admitted {
			listing.Targets = append(listing.Targets, evidence.Target{Tool: tool})
		}
	}
	for _, tool := range l.Hidden {
		if len(tool.Headers) > 0 && !isBroken(tool) {
			listing.Targets = append(listing.Targets, evidence.Target{Tool: tool, Hidden: true})
		}
	}
	return listing
}

// Facts adds the evidence of a ledger that has observed this listing, alone or among others.
func (l *Listing) Facts(ledger evidence.Ledger) policy.Endpoint {
	facts := l.StaticFacts()
	facts.Findings = slices.Concat(ledger.ServerFindings(), facts.Findings)
	for _, target := range ledger.Targets() {
		tools, found := l.Tools, facts.Tools
		if target.Hidden {
			tools, found = l.Hidden, facts.Hidden
		}
		i, isListed := slices.BinarySearchFunc(tools, target.Tool, rule.Compare)
		if !isListed {
			continue // another replica has it
		}
		findings, enforcement := ledger.Judge(target)
		findings = slices.Concat(tools[i].Findings, findings)
		rule.Sort(findings)
		found[i].Findings, found[i].Enforcement = l.thin(findings), enforcement
	}
	return facts
}
