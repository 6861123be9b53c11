// Package wire holds the protocol's versions, headers and error codes, and the limits of a listing. It does no I/O.
package wire

import (
	"slices"
	"strings"
)

// ModernVersion is the first protocol version with request headers. Versions are dates, and compare as text.
const ModernVersion = "2026-07-28"

// LegacyVersions are the versions before ModernVersion, the newest first.
var LegacyVersions = []string{"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"}

// The protocol's headers, as net/http spells them.
const (
	VersionHeader = "Mcp-Protocol-Version"
	MethodHeader  = "Mcp-Method"
	NameHeader    = "Mcp-Name"
	SessionHeader = "Mcp-Session-Id"
	// ParamHeaderPrefix precedes the name of a mirrored argument.
	ParamHeaderPrefix = "Mcp-Param-"
)

// GuardVia is what the guard calls itself in the Via header of requests and replies.
const GuardVia = "mcpadmit-guard"

// JSON-RPC and MCP error codes.
const (
	CodeParseError         = -32700
	CodeInvalidRequest     = -32600
	CodeMethodNotFound     = -32601
	CodeInvalidParams      = -32602
	CodeInternalError      = -32603
	CodeHeaderMismatch     = -32020
	CodeMissingCapability  = -32021
	CodeUnsupportedVersion = -32022
)

// HeaderMismatchStatus is the HTTP status that goes with CodeHeaderMismatch.
const HeaderMismatchStatus = 400

// Limits of one listing.
const (
	MaxTools        = 5000
	MaxPages        = 1000
	MaxListingBytes = 32 << 20
	MaxJSONLevels   = 1000
)

// IsCredentialHeader reports whether a header is one that no rule may read, and no log may hold.
func IsCredentialHeader(name string) bool {
	return slices.Contains([]string{"authorization", "proxy-authorization", "cookie"}, strings.ToLower(name))
}
