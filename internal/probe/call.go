package probe

import (
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	mcpclient "github.com/mcpadmit/mcpadmit/internal/mcp/client"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// spoiler makes a call invalid in a way that servers notice after their header check and before dispatch.
type spoiler struct {
	// field is what a qualifying reply must name.
	field string
	spoil func(*mcpclient.Params)
}

var spoilers = []spoiler{
	{"requestState", func(p *mcpclient.Params) { p.RequestState = 1 }},
	{"clientCapabilities", func(p *mcpclient.Params) { p.Meta.Capabilities = nil }},
}

// unspoiled is for the live call alone.
var unspoiled = spoiler{spoil: func(*mcpclient.Params) {}}

// call is a tools/call, with the tool names that a reply to it may quote.
type call struct {
	mcpclient.Request
	names []string
}

func (s spoiler) call(bodyName, headerName string) call {
	request := mcpclient.NewRequest("tools/call")
	request.Params.Name, request.Params.Arguments = bodyName, map[string]any{}
	request.Header.Set(wire.NameHeader, catalog.EncodeHeaderValue(headerName))
	s.spoil(&request.Params)
	return call{Request: request, names: []string{bodyName, headerName}}
}

func madeUpName() string {
	letters := make([]byte, 16)
	_, _ = rand.Read(letters)
	for i, b := range letters {
		letters[i] = 'a' + b%26
	}
	return "mcpadmit_" + string(letters)
}

// placeholders returns the value that the body carries and another, both unlikely to name anything real.
func placeholders(header rule.Header) (honest, other any) {
	switch header.Type {
	case "integer":
		return 987654321, 987654322
	case "boolean":
		return false, true
	}
	return "mcpadmit-probe", "mcpadmit-other"
}

// honestCall sets the annotated arguments and their headers, and nothing that makes the call useful.
func (s spoiler) honestCall(tool *rule.Tool) call {
	c := s.call(tool.Name, tool.Name)
	if tool.Call.Decoy != "" && s.field != "" {
		c.Params.Arguments[tool.Call.Decoy] = tool.Call.DecoyValue
	}
	for _, header := range tool.Headers {
		honest, _ := placeholders(header)
		c.holder(header)[header.Path[len(header.Path)-1]] = honest
		c.Header.Set(wire.ParamHeaderPrefix+header.Name, fmt.Sprint(honest))
	}
	return c
}

// holder returns the object in which a header's argument belongs.
func (c call) holder(header rule.Header) map[string]any {
	object := c.Params.Arguments
	for _, property := range header.Path[:len(header.Path)-1] {
		inner, ok := object[property].(map[string]any)
		if !ok {
			inner = map[string]any{}
			object[property] = inner
		}
		object = inner
	}
	return object
}

// lie changes an honest call so that one header no longer agrees with the body.
type lie struct {
	description string
	tell        func(call, rule.Header)
}

var (
	differingHeader = lie{"differs from the body", func(c call, header rule.Header) {
		_, other := placeholders(header)
		c.Header.Set(wire.ParamHeaderPrefix+header.Name, fmt.Sprint(other))
	}}
	missingHeader = lie{"is missing", func(c call, header rule.Header) {
		c.Header.Del(wire.ParamHeaderPrefix + header.Name)
	}}
	absentArgument = lie{"has no argument in the body", func(c call, header rule.Header) {
		delete(c.holder(header), header.Path[len(header.Path)-1])
	}}
	repeatedHeader = lie{"is repeated with another value", func(c call, header rule.Header) {
		_, other := placeholders(header)
		c.Header.Add(wire.ParamHeaderPrefix+header.Name, fmt.Sprint(other))
	}}
	// A double cannot tell these two apart.
	unsafeInteger = lie{"differs from the body, past 2^53", func(c call, header rule.Header) {
		c.holder(header)[header.Path[len(header.Path)-1]] = int64(1<<53 + 1)
		c.Header.Set(wire.ParamHeaderPrefix+header.Name, fmt.Sprint(int64(1<<53)))
	}}
)

func (s spoiler) lyingCall(tool *rule.Tool, header rule.Header, l lie) call {
	c := s.honestCall(tool)
	l.tell(c, header)
	return c
}

// obstacle says why no honest call can be built for a tool, if so.
func obstacle(tool *rule.Tool) string {
	for _, outer := range tool.Headers {
		for _, inner := range tool.Headers {
			if len(inner.Path) > len(outer.Path) && slices.Equal(inner.Path[:len(outer.Path)], outer.Path) {
				return "one annotated property lies inside another, so no call can carry both"
			}
		}
	}
	return ""
}
