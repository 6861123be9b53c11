package client

import (
	"bytes"
	"net/http"
	"slices"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// Capabilities are the client's. Servers leave out the tools that need one which is not declared.
type Capabilities struct {
	Elicitation *elicitation                   `json:"elicitation,omitzero"`
	Sampling    *sampling                      `json:"sampling,omitzero"`
	Roots       *struct{}                      `json:"roots,omitzero"`
	Extensions  map[string]map[string][]string `json:"extensions,omitzero"`
}

type elicitation struct {
	Form *struct{} `json:"form,omitzero"`
	URL  *struct{} `json:"url,omitzero"`
}

type sampling struct {
	Tools *struct{} `json:"tools,omitzero"`
}

const (
	// The details are newer than their capabilities.
	elicitationModes wire.Withheld = 1 << iota
	samplingTools
	elicitationItself
	samplingItself
	roots
	extensions

	details = elicitationModes | samplingTools
	// interactive are all but the extensions.
	interactive = details | elicitationItself | samplingItself | roots
)

func capabilitiesWithout(w wire.Withheld) *Capabilities {
	unless := func(withheld wire.Withheld) *struct{} {
		if w&withheld != 0 {
			return nil
		}
		return &struct{}{}
	}
	declared := &Capabilities{Roots: unless(roots)}
	if w&elicitationItself == 0 {
		declared.Elicitation = &elicitation{Form: unless(elicitationModes), URL: unless(elicitationModes)}
	}
	if w&samplingItself == 0 {
		declared.Sampling = &sampling{Tools: unless(samplingTools)}
	}
	if w&extensions == 0 {
		declared.Extensions = map[string]map[string][]string{
			"io.modelcontextprotocol/ui": {"mimeTypes": {"text/html;profile=mcp-app"}},
		}
	}
	return declared
}

// capabilityNamedIn returns the first capability that an error names, the most specific first,
// and that is still declared. It returns zero if there is none.
func capabilityNamedIn(w wire.Withheld, errorText []byte) wire.Withheld {
	words := bytes.FieldsFunc(bytes.ToLower(errorText), func(r rune) bool { return r < 'a' || r > 'z' })
	has := func(word string) bool {
		return slices.ContainsFunc(words, func(other []byte) bool { return string(other) == word })
	}
	for _, c := range []struct {
		isNamed  bool
		withheld wire.Withheld
	}{
		{has("extensions"), extensions},
		{has("form") || has("elicitation") && has("url"), elicitationModes},
		{has("sampling") && has("tools"), samplingTools},
		{has("elicitation"), elicitationItself},
		{has("sampling"), samplingItself},
		{has("roots"), roots},
	} {
		if c.isNamed && w&c.withheld == 0 {
			return c.withheld
		}
	}
	return 0
}

// blindAttempts are what to withhold, in turn, from a server that does not say what it refuses.
var blindAttempts = []wire.Withheld{details, details | extensions, interactive, interactive | extensions}

// mayBeAboutParameters reports a refusal of a request as malformed.
func mayBeAboutParameters(reply *Reply) bool {
	if reply.Error != nil {
		return slices.Contains(
			[]int{wire.CodeInvalidParams, wire.CodeInvalidRequest, wire.CodeParseError}, reply.Code())
	}
	return reply.Status == http.StatusBadRequest || reply.Status == http.StatusUnprocessableEntity
}

// Withhold has the client declare only what a server has accepted before.
func (c *Client) Withhold(withheld wire.Withheld) { c.withheld = withheld }
