package guard

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/mcpadmit/mcpadmit/internal/guard/served"
	"github.com/mcpadmit/mcpadmit/internal/mcp/inbound"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

func isModern(header http.Header, m *inbound.Message) bool {
	return max(header.Get(wire.VersionHeader), m.Version) >= wire.ModernVersion
}

// judge returns nil if a message may go to the server. Clients of HTTP+SSE need not send these headers, on any version.
func judge(c *catalog.Catalog, header http.Header, m *inbound.Message, requireHeaders, isOverSSE bool) *refusal {
	isModernCall := m.Method == methodCall && isModern(header, m) && !isOverSSE
	if problem := compareStandardHeaders(header, m, isModernCall); problem != "" {
		return &refusal{reason: headerMismatch, message: problem, about: m}
	}
	if m.Method != methodCall {
		return judgeContent(c, m)
	}

	check := c.CheckLegacyCall
	if isModernCall || requireHeaders {
		check = c.CheckCall
	}
	tool, _ := c.Tool(*m.Name)
	arguments := m.ArgumentsLike(func(key string) bool { return mayMirror(tool, key) })
	switch err := check(*m.Name, header, arguments); {
	case err == nil:
		return nil
	case !errors.Is(err, catalog.ErrNotAdmitted):
		return &refusal{reason: headerMismatch, message: err.Error(), about: m}
	case c == nil:
		return &refusal{
			reason: noCatalog, message: "there is no catalog that can be read, so no tool is admitted", about: m,
		}
	}
	why := served.WhyNotAdmitted(c, *m.Name).Explanation()
	return &refusal{reason: notAdmitted, message: "the tool is not admitted: " + why, about: m}
}

// mayMirror reports whether some server could take an argument for one on the way to a header of the tool.
func mayMirror(tool catalog.Tool, key string) bool {
	startsAtKey := func(h catalog.Header) bool { return len(h.Path) == 0 || strings.EqualFold(h.Path[0], key) }
	return slices.ContainsFunc(tool.Headers, startsAtKey) ||
		slices.ContainsFunc(tool.Alternatives, func(a catalog.Alternative) bool {
			return slices.ContainsFunc(a.Headers, startsAtKey)
		})
}

// compareStandardHeaders returns what is wrong with them, or "".
func compareStandardHeaders(header http.Header, m *inbound.Message, areRequired bool) string {
	for _, name := range [...]string{wire.VersionHeader, wire.MethodHeader, wire.NameHeader} {
		switch lines := len(header[name]); {
		case lines > 1:
			return name + " is repeated"
		case lines == 0 && areRequired:
			return name + " is missing"
		}
	}
	if version, isSet := header[wire.VersionHeader]; isSet && m.Version != "" && version[0] != m.Version {
		return wire.VersionHeader + " does not match the body"
	}
	if method, isSet := header[wire.MethodHeader]; isSet && method[0] != m.Method {
		return wire.MethodHeader + " does not match the body"
	}
	if encoded, isSet := header[wire.NameHeader]; isSet {
		name, isWellFormed := catalog.DecodeHeaderValue(encoded[0])
		if mirrored := mirroredName(m); !isWellFormed || mirrored == nil || *mirrored != name {
			return wire.NameHeader + " does not match the body"
		}
	}
	return ""
}

// mirroredName returns the value that Mcp-Name must have, or nil if the message has none.
func mirroredName(m *inbound.Message) *string {
	switch m.Method {
	case methodCall, wire.Prompt.GetMethod:
		return m.Name
	case wire.View.GetMethod:
		return m.URI
	}
	return cmp.Or(m.TaskID, m.URI, m.Name)
}
