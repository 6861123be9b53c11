package guard

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// The headers that mirror a body, as net/http spells them.
const (
	versionHeader = "Mcp-Protocol-Version"
	methodHeader  = "Mcp-Method"
	nameHeader    = "Mcp-Name"
)

const sessionHeader = "Mcp-Session-Id"

// modernVersion is the first protocol in which clients must send these headers. Versions are dates, and compare as text.
const modernVersion = "2026-07-28"

func isModern(header http.Header, m *Message) bool {
	return max(header.Get(versionHeader), m.Version) >= modernVersion
}

// judge returns nil if a message may go to the server. Clients of HTTP+SSE send none of these headers, on any version.
func judge(c *catalog.Catalog, header http.Header, m *Message, requireHeaders, isOverSSE bool) *refusal {
	isModernCall := m.Method == methodCall && isModern(header, m) && !isOverSSE
	if problem := compareStandardHeaders(header, m, isModernCall); problem != "" {
		return &refusal{reason: headerMismatch, message: problem, about: m}
	}
	if m.Method != methodCall {
		return nil
	}

	check := c.CheckLegacyCall
	if isModernCall || requireHeaders {
		check = c.CheckCall
	}
	switch err := check(*m.Name, header, m.Arguments); {
	case err == nil:
		return nil
	case !errors.Is(err, catalog.ErrNotAdmitted):
		return &refusal{reason: headerMismatch, message: err.Error(), about: m}
	case c == nil:
		return &refusal{reason: noCatalog, message: "there is no catalog, so no tool is admitted", about: m}
	}
	return &refusal{reason: notAdmitted, message: "the tool is not admitted", about: m}
}

// compareStandardHeaders returns what is wrong with them, or "".
func compareStandardHeaders(header http.Header, m *Message, areRequired bool) string {
	for _, name := range [...]string{versionHeader, methodHeader, nameHeader} {
		switch lines := len(header[name]); {
		case lines > 1:
			return name + " is repeated"
		case lines == 0 && areRequired:
			return name + " is missing"
		}
	}
	if version, isSet := header[versionHeader]; isSet && m.Version != "" && version[0] != m.Version {
		return versionHeader + " does not match the body"
	}
	if method, isSet := header[methodHeader]; isSet && method[0] != m.Method {
		return methodHeader + " does not match the body"
	}
	if encoded, isSet := header[nameHeader]; isSet {
		name, isWellFormed := catalog.DecodeHeaderValue(encoded[0])
		if mirrored := m.mirroredName(); !isWellFormed || mirrored == nil || *mirrored != name {
			return nameHeader + " does not match the body"
		}
	}
	return ""
}

// mirroredName returns the value that Mcp-Name must have, or nil if the message has none.
func (m *Message) mirroredName() *string {
	switch m.Method {
	case methodCall, "prompts/get":
		return m.Name
	case "resources/read":
		return m.URI
	}
	return cmp.Or(m.TaskID, m.URI, m.Name)
}
