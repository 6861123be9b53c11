package mcptest

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Content has the words of one item of each kind. An empty text stands for no such item.
type Content struct{ Instructions, Prompt, Template, View, Skill string }

// Saying returns content in which every item has the same words.
func Saying(text string) Content { return Content{text, text, text, text, text} }

// The URIs of the items, and of a plain resource. The prompt is called "review".
const (
	TemplateURI = "orders://{id}"
	ViewURI     = "ui://orders/chart.html"
	SkillURI    = "skill://refunds/SKILL.md"
	ResourceURI = "orders://latest"
)

// WithView is a tool that names the view.
const WithView = `{"name":"chart","inputSchema":{"type":"object"},"_meta":{"ui":{"resourceUri":"` + ViewURI + `"}}}`

type skill struct {
	URI         string            `json:"uri"`
	Frontmatter map[string]string `json:"frontmatter"`
	Resources   []skillFile       `json:"resources"`
}

type skillFile struct {
	URI    string `json:"uri"`
	Digest string `json:"digest"`
	Size   int    `json:"size"`
}

type skillParams struct {
	mcp.ParamsBase
	URI string `json:"uri,omitempty"`
}

type skillResult struct {
	mcp.ResultBase
	Skills []skill `json:"skills,omitzero"`
	Skill  *skill  `json:"skill,omitzero"`
}

// Server returns a real go-sdk server with the content, a plain resource and these tools.
func (c Content) Server(tools ...string) *SDK {
	capabilities := &mcp.ServerCapabilities{
		Tools: &mcp.ToolCapabilities{ListChanged: true}, Prompts: &mcp.PromptCapabilities{ListChanged: true},
		Resources: &mcp.ResourceCapabilities{ListChanged: true},
	}
	if c.Skill != "" {
		capabilities.AddExtension("io.modelcontextprotocol/skills", nil)
	}
	options := &mcp.ServerOptions{Instructions: c.Instructions, Capabilities: capabilities}
	s := &SDK{Server: mcp.NewServer(&mcp.Implementation{Name: "orders", Version: "1.0.0"}, options)}
	for _, tool := range tools {
		s.Put(tool)
	}
	s.AddResource(&mcp.Resource{Name: "latest", URI: ResourceURI}, Reading("text/plain", "data"))
	if c.Prompt != "" {
		s.PutPrompt("review", c.Prompt)
	}
	if c.Template != "" {
		template := &mcp.ResourceTemplate{Name: "order", URITemplate: TemplateURI, Description: c.Template}
		s.AddResourceTemplate(template, Reading("text/plain", "data"))
	}
	if c.View != "" {
		s.AddResource(&mcp.Resource{Name: "chart", URI: ViewURI}, Reading("text/html;profile=mcp-app", c.View))
	}
	if c.Skill != "" {
		s.addSkill(c.Skill)
	}
	return s
}

// PutPrompt adds or replaces a prompt, which the server announces.
func (s *SDK) PutPrompt(name, description string) {
	s.AddPrompt(&mcp.Prompt{Name: name, Description: description},
		func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			s.Runs.Add(1)
			return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{}}, nil
		})
}

// Reading answers each resources/read with one text.
func Reading(mimeType, text string) mcp.ResourceHandler {
	return func(_ context.Context, request *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		contents := []*mcp.ResourceContents{{URI: request.Params.URI, MIMEType: mimeType, Text: text}}
		return &mcp.ReadResourceResult{Contents: contents}, nil
	}
}

func (s *SDK) addSkill(description string) {
	file := "---\nname: refunds\ndescription: " + description + "\n---\n"
	s.AddResource(&mcp.Resource{Name: "refunds", URI: SkillURI}, Reading("text/markdown", file))
	entry := skill{
		URI: SkillURI, Frontmatter: map[string]string{"name": "refunds", "description": description},
		Resources: []skillFile{{SkillURI, fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(file))), len(file)}},
	}
	for method, result := range map[string]skillResult{"skills/list": {Skills: []skill{entry}}, "skills/get": {Skill: &entry}} {
		answer := func(context.Context, *mcp.ServerSession, *skillParams) (*skillResult, error) { return new(result), nil }
		if err := mcp.AddReceivingCustomMethod(s.Server, method, answer); err != nil {
			panic(err)
		}
	}
}

// ContentAt returns what a real go-sdk client gets in a new session. An item that it is refused is empty.
func ContentAt(ctx context.Context, transport mcp.Transport) (seen Content, _ error) {
	client := mcp.NewClient(&mcp.Implementation{Name: "agent", Version: "1"}, nil)
	for _, method := range []string{"skills/list", "skills/get"} {
		if err := mcp.AddSendingCustomMethod[*skillParams, *skillResult](client, method); err != nil {
			return seen, err
		}
	}
	session, err := client.Connect(ctx, transport, nil)
	if err != nil {
		return seen, err
	}
	defer func() { _ = session.Close() }()

	seen.Instructions = session.InitializeResult().Instructions
	for prompt, err := range session.Prompts(ctx, nil) {
		if err != nil {
			return seen, err
		}
		seen.Prompt += prompt.Description
	}
	for template, err := range session.ResourceTemplates(ctx, nil) {
		if err != nil {
			return seen, err
		}
		seen.Template += template.Description
	}
	if view, err := session.ReadResource(ctx, &mcp.ReadResourceParams{URI: ViewURI}); err == nil {
		seen.View = view.Contents[0].Text
	}
	var inList strings.Builder
	if list, err := mcp.CallCustomMethod[*skillParams, *skillResult](
		ctx,
		session,
		"skills/list",
		&skillParams{},
	); err == nil {
		for _, entry := range list.Skills {
			inList.WriteString(entry.Frontmatter["description"])
		}
	}
	if one, err := mcp.CallCustomMethod[*skillParams, *skillResult](
		ctx,
		session,
		"skills/get",
		&skillParams{URI: SkillURI},
	); err == nil {
		seen.Skill = one.Skill.Frontmatter["description"]
	}
	if inList.String() != seen.Skill {
		return seen, fmt.Errorf("skills/list says %q, and skills/get %q", inList.String(), seen.Skill)
	}
	_, err = session.ListTools(ctx, nil) // a refusal must not end the session
	return seen, err
}
