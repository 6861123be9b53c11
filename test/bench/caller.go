package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// The benchmark speaks 2026-07-28 by hand, to leave the cores to the proxies.
var (
	background = context.Background()
	caller     = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}}
)

const requestMeta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28",` +
	`"io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"},` +
	`"io.modelcontextprotocol/clientCapabilities":{}}`

// bodyOf takes params as members, each followed by a comma.
func bodyOf(method, params string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"` + method + `","params":{` + params + requestMeta + "}}"
}

func (p *proxy) post(method, body string, header http.Header) (io.ReadCloser, error) {
	request, err := http.NewRequest(http.MethodPost, p.url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header
	header.Set("Content-Type", "application/json")
	header.Set("Accept", "application/json, text/event-stream")
	header.Set("Mcp-Protocol-Version", "2026-07-28")
	header.Set("Mcp-Method", method)
	response, err := caller.Do(request)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

// expecting returns work that fails unless the reply holds the text near its end, so that no refusal is timed as if
// it were work.
func (p *proxy) expecting(text, method, params string, header http.Header) func() error {
	request := bodyOf(method, params)
	var reply bytes.Buffer
	return func() error {
		body, err := p.post(method, request, header.Clone())
		if err != nil {
			return err
		}
		defer body.Close()
		reply.Reset()
		_, err = reply.ReadFrom(body)
		if err == nil && bytes.LastIndex(reply.Bytes(), []byte(text)) < 0 {
			return fmt.Errorf("%s answered %s with %.300s", p.name, method, &reply)
		}
		return err
	}
}

// calling takes the other arguments as members.
func (p *proxy) calling(region, arguments, text string) func() error {
	name := p.toolPrefix + smallTool
	return p.expecting(text, "tools/call", `"name":"`+name+`","arguments":{"region":"`+region+`",`+arguments+"},",
		http.Header{"Mcp-Name": {name}, "Mcp-Param-Region": {region}})
}

func (p *proxy) listing() func() error {
	return p.expecting(`"`+p.toolPrefix+largeTool+`"`, "tools/list", "", http.Header{})
}

func (p *proxy) callLarge() error {
	name := p.toolPrefix + largeTool
	body, err := p.post("tools/call", bodyOf("tools/call", `"name":"`+name+`","arguments":{},`),
		http.Header{"Mcp-Name": {name}})
	if err != nil {
		return err
	}
	defer body.Close()
	start, startErr := io.ReadAll(io.LimitReader(body, 300))
	rest, err := io.Copy(io.Discard, body)
	if rest+int64(len(start)) < largeResultBytes {
		return cmp.Or(startErr, err, fmt.Errorf("%s answered with %s", p.name, start))
	}
	return err
}

// listen opens a stream, and waits for its first event.
func (p *proxy) listen() (io.Closer, error) {
	const method = "subscriptions/listen"
	body, err := p.post(method, bodyOf(method, `"notifications":{"toolsListChanged":true},`), http.Header{})
	if err != nil {
		return nil, err
	}
	const want = `data: {"method":"notifications/subscriptions/acknowledged"`
	if start, _ := io.ReadAll(io.LimitReader(body, int64(len(want)))); string(start) != want {
		return body, fmt.Errorf("%s began a stream with %s", p.name, start)
	}
	return body, nil
}
