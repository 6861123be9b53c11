package client

import (
	"bytes"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/failure"
	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// greeting holds what is needed of the results of both server/discover and initialize.
type greeting struct {
	SupportedVersions []string `json:"supportedVersions"`
	ProtocolVersion   string   `json:"protocolVersion"`
	// These are read loosely. PHP writes an empty object as [], and an identity is only informative.
	Capabilities jsontext.Value `json:"capabilities"`
	ServerInfo   jsontext.Value `json:"serverInfo"`
	Meta         jsontext.Value `json:"_meta"`

	isThroughGuard bool
}

func parseGreeting(reply *Reply) (g greeting, ok bool) {
	ok = reply.Succeeded() && json.Unmarshal(reply.Result, &g, canonical.Lenient...) == nil
	g.isThroughGuard = strings.Contains(strings.Join(reply.Header.Values("Via"), ","), wire.GuardVia)
	return g, ok
}

func (c *Client) describeServer(g greeting, version, method string) (wire.Server, error) {
	hasTools := wire.Tool.IsDeclaredIn(g.Capabilities)
	if !hasTools && !wire.Prompt.IsDeclaredIn(g.Capabilities) && !wire.Resource.IsDeclaredIn(g.Capabilities) {
		return wire.Server{}, failure.New(failure.NoToolsCapability,
			"The server answered %s, but does not declare the tools capability, nor prompts or resources. "+
				"Check that it is the right server, and that it registers its tools before it starts.", method)
	}
	var info wire.Implementation
	for _, raw := range [][]byte{g.ServerInfo, jsonscan.Member(g.Meta, "io.modelcontextprotocol/serverInfo")} {
		_ = json.Unmarshal(raw, &info, canonical.Lenient...)
	}
	secrets := c.Secrets()
	announces := func(topic wire.Topic) bool {
		return string(jsonscan.Member(g.Capabilities, string(topic), "listChanged")) == "true"
	}
	return wire.Server{
		ProtocolVersion: version,
		Info: wire.Implementation{
			Name:    safetext.Line(secrets.Redact(info.Name), 128),
			Version: safetext.Line(secrets.Redact(info.Version), 128),
		},
		AnnouncesChanges: version == wire.ModernVersion && slices.ContainsFunc(wire.Topics, announces),
		IsBehindGuard:    g.isThroughGuard,
		Withheld:         c.withheld,
	}, nil
}

// versionNamedIn returns the newest older version that a reply names and that has not been refused, or "".
// Servers put the versions that they speak in an error's data, in its message or in a plain body.
func versionNamedIn(reply *Reply, refused []string) string {
	if reply == nil {
		return ""
	}
	text := slices.Concat(reply.errorText, jsonscan.Member(reply.Result, "supportedVersions"))
	for _, version := range wire.LegacyVersions {
		if !slices.Contains(refused, version) && bytes.Contains(text, []byte(version)) {
			return version
		}
	}
	return ""
}
