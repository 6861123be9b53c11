package guard

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/test/catalogtest"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func TestTheFileOfASkillMustHaveItsApprovedDigest(t *testing.T) {
	const uri = `"uri":"skill://refunds/SKILL.md"`
	g := newGuarded(t, careless, nil)
	skill := strings.Replace(refundsSkill, "sha256:"+someHash, canonical.Digest([]byte("Approved.")), 1)
	g.SetCatalog(catalogtest.Approving(skill).Catalog())
	for part, passes := range map[string]bool{
		uri + `,"text":"Approved."`: true, uri + `,"blob":"QXBwcm92ZWQu"`: true,
		uri + `,"text":"EVIL"`: false, uri + `,"blob":"RVZJTA=="`: false, `"uri":"a:b","text":"EVIL"`: false,
		uri + `,"text":"Approved.","Text":"EVIL"`: false, uri + `,"text":"EVIL","text":"Approved."`: false,
	} {
		g.server.Set(answering(200, resultWith(`"contents":[{`+part+`}]`), asJSON))
		got := g.post(rpc("resources/read", uri))
		if strings.Contains(got, part) != passes || strings.Contains(got, "does not have the digest") == passes {
			t.Errorf("%s got %s", part, got)
		}
	}
}

func TestAFileThatItsSkillDoesNotListIsRefused(t *testing.T) {
	for _, folder := range []string{"skill://refunds/", "github://acme/skills/refunds/"} {
		g := newGuarded(t, careless, nil)
		g.SetCatalog(catalogtest.Approving(strings.ReplaceAll(refundsSkill, "skill://refunds/", folder)).Catalog())
		for uri, passes := range map[string]bool{folder + "extra.md": false, "github://acme/README.md": true} {
			g.server.Set(answering(200, resultWith(`"contents":[{"uri":"`+uri+`","text":"Words."}]`), asJSON))
			read := rpc("resources/read", `"uri":"`+uri+`"`)
			for _, request := range []string{read, "[" + read + "," + rpc("ping", "") + "]", rpc("ping", "")} {
				if got := g.post(request); strings.Contains(got, "Words.") != passes {
					t.Errorf("%s in reply to %s got %s", uri, request, got)
				}
			}
		}
	}
}

// skillWith returns a version of the refunds skill that has one file.
func skillWith(file, text string) string {
	skill := strings.Replace(refundsSkill, "sha256:"+someHash, canonical.Digest([]byte(text)), 1)
	return strings.Replace(skill, `SKILL.md","digest"`, file+`","digest"`, 1)
}

// servingSkill gives one entry and one text to callers with a token, whatever they ask for.
func servingSkill(skill, text string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer a" || r.URL.RawQuery != "tenant=north" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		request := mcptest.Peek(r)
		mcptest.WriteResult(w, request, map[string]string{
			"server/discover": `{"supportedVersions":["2026-07-28"],` +
				`"capabilities":{"resources":{},"extensions":{"io.modelcontextprotocol/skills":{}}}}`,
			"skills/get":     skill,
			"resources/list": `{"resources":[{"uri":"skill://refunds/more.md"}]}`,
			"resources/read": `{"contents":[{"text":"` + text + `"}]}`,
		}[request.Method])
	}
}

func (g *guarded) readSkillFile(file string) string {
	return g.send("POST /mcp?tenant=north", rpc("resources/read", `"uri":"skill://refunds/`+file+`"`),
		"Authorization: Bearer a")
}

func TestAnApprovedSkillThatTheOperatorHasNotSeenBringsItsFiles(t *testing.T) {
	current, next, more := skillWith("SKILL.md", "Old."), skillWith("SKILL.md", "Next."), skillWith("more.md", "More.")
	dynamic := `{"skill":{"uri":"skill://refunds/SKILL.md","resources":"dynamic"}}`
	backend := catalogtest.Approving(current, next, more, dynamic)
	backend.Content = []string{current}
	for _, c := range []struct {
		entry, file, text string
		passes            bool
		questions         int
	}{
		{current, "SKILL.md", "Old.", true, 0}, {next, "SKILL.md", "Next.", true, 1}, {more, "more.md", "More.", true, 1},
		{next, "SKILL.md", "EVIL", false, 1}, {next, "more.md", "More.", false, 1}, {"{}", "SKILL.md", "Next.", false, 1},
		{skillWith("SKILL.md", "EVIL"), "SKILL.md", "EVIL", false, 1}, {dynamic, "SKILL.md", "EVIL", false, 1},
	} {
		g := newGuarded(t, servingSkill(c.entry, c.text), nil)
		g.SetCatalog(backend.Catalog())
		got, questions := g.readSkillFile(c.file), len(g.server.Requests("skills/get"))
		if strings.Contains(got, c.text) != c.passes || questions != c.questions {
			t.Errorf("%s in %s got %s, after %d questions", c.text, c.file, got, questions)
		}
	}

	g := newGuarded(t, servingSkill(more, "More."), nil)
	g.SetCatalog(backend.Catalog())
	g.expectIn(g.send("POST /mcp?tenant=north", rpc("resources/list", ""), "Authorization: Bearer a"), "more.md")
	g.SetCatalog(catalogtest.Approving(current).Catalog())
	g.expectIn(g.readSkillFile("more.md"), "not a file of an admitted skill")
}

func TestTheGuardAsksForAnApprovedSkillOnce(t *testing.T) {
	next := skillWith("SKILL.md", "Next.")
	backend := catalogtest.Approving(refundsSkill, next)
	backend.Content = []string{refundsSkill}
	g := newGuarded(t, servingSkill(next, "Next."), nil)
	g.SetCatalog(backend.Catalog())
	var readers sync.WaitGroup
	for range 60 {
		readers.Go(func() { g.expectIn(g.readSkillFile("SKILL.md"), "Next.") })
	}
	readers.Wait()
	if questions := len(g.server.Requests("skills/get")); questions > maxAskers {
		t.Errorf("the server got %d questions", questions)
	}
}

func TestAServerThatHangsIsAskedOnceForAllRepliesOfABatch(t *testing.T) {
	t.Parallel()
	var reads []string
	var stream string
	for id := range 3 {
		reads = append(reads, readRequest(id, "skill://refunds/SKILL.md"))
		stream += fmt.Sprintf(`data: {"id":%d,"result":{"contents":[{"text":"Next."}]}}`+"\n\n", id)
	}
	isQuestion := func(r mcptest.Request) bool { return r.Method == "server/discover" }
	server := mcptest.Divert(isQuestion, http.HandlerFunc(mcptest.Hang), answering(200, stream, asStream))
	g := newGuarded(t, server, nil)
	backend := catalogtest.Approving(refundsSkill, skillWith("SKILL.md", "Next."))
	backend.Content = []string{refundsSkill}
	g.SetCatalog(backend.Catalog())
	got := g.post("["+strings.Join(reads, ",")+"]", "Mcp-Protocol-Version: 2026-07-28")
	questions := len(g.server.Requests("server/discover"))
	if strings.Count(got, "has not answered skills/get") != len(reads) || questions != 1 {
		t.Errorf("got %s, after %d questions", got, questions)
	}
}

func TestOverHTTPSSETheGuardAsksWithTheTokenOfTheRead(t *testing.T) {
	var token atomic.Value
	token.Store("old")
	sse := mcptest.Content{Skill: "Next."}.Server().HTTPSSE()
	g := newGuarded(t, sse, nil)
	backend := catalogtest.Approving(append(g.listContent(), refundsSkill)...)
	backend.Content = []string{refundsSkill}
	g.SetCatalog(backend.Catalog())
	g.server.Set(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != token.Load() {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		sse.ServeHTTP(w, r)
	}))
	client := &http.Client{Transport: withToken{&token}}
	transport := &mcp.SSEClientTransport{Endpoint: g.url + "/sse", HTTPClient: client}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(t.Context(), transport, nil)
	g.must(err)
	defer func() { _ = session.Close() }()
	token.Store("new")
	_, err = session.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: mcptest.SkillURI})
	g.must(err)
}

type withToken struct{ token *atomic.Value }

func (w withToken) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", fmt.Sprint(w.token.Load()))
	return http.DefaultTransport.RoundTrip(r)
}

func TestAHeldSkillStaysHeldInsideOneWithAnUnseenVersion(t *testing.T) {
	backend := catalogtest.Approving(refundsSkill, skillWith("SKILL.md", "Next."))
	backend.Content = []string{refundsSkill, strings.ReplaceAll(refundsSkill, "refunds/", "refunds/inner/")}
	g := newGuarded(t, careless, nil)
	g.SetCatalog(backend.Catalog())
	g.expectIn(g.readSkillFile("inner/SKILL.md"), "it is held")
	if reads := g.server.Requests("resources/read"); len(reads) > 0 {
		t.Error("the server got the read")
	}
}

func readRequest(id int, uri string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"resources/read","params":{"uri":%q}}`, id, uri)
}

func TestTheFilesOfASkillAreCheckedIfTheCatalogHasNoRoomForIt(t *testing.T) {
	skill := skillWith("SKILL.md", "Approved.")
	open := catalogtest.Backend{Content: []string{skill}}
	open.Spec.Content.Exclude = []v1alpha1.Pattern{"resources"}
	for _, c := range []struct {
		backend    catalogtest.Backend
		text, want string
	}{
		{catalogtest.Approving(skill), "Approved.", "Approved."},
		{catalogtest.Approving(skill), "Other.", "does not have the digest"},
		{open, "Other.", "Other."},
	} {
		g := newGuarded(t, servingSkill(skill, c.text), nil)
		c.backend.OmitsDefinitions = true
		g.SetCatalog(c.backend.Catalog())
		g.expectIn(g.readSkillFile("SKILL.md"), c.want)
	}
}

func TestARealClientReadsASkillThatTheCatalogLacks(t *testing.T) {
	plain := mcptest.Content{}.Server()
	plain.AddResource(&mcp.Resource{Name: "plain", URI: mcptest.SkillURI}, mcptest.Reading("text/markdown", "Plain."))
	for name, serve := range transports {
		t.Run(name, func(t *testing.T) {
			g := newGuarded(t, serve(mcptest.Content{Skill: "Next."}.Server()), nil)
			expect := func(want string) {
				t.Helper()
				client := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil)
				session, err := client.Connect(t.Context(), g.transport(name), nil)
				g.must(err)
				defer func() { _ = session.Close() }()
				result, err := session.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: mcptest.SkillURI})
				if err != nil {
					g.expectIn(err.Error(), want)
					return
				}
				g.expectIn(result.Contents[0].Text, want)
			}
			backend := catalogtest.Approving(append(g.listContent(), refundsSkill)...)
			backend.Content = []string{refundsSkill}
			g.SetCatalog(backend.Catalog())
			expect("Next.")
			g.server.Set(serve(mcptest.Content{Skill: "Changed."}.Server()))
			expect("does not have the digest")

			backend = catalogtest.Approving()
			backend.HasSkills = true
			g.SetCatalog(backend.Catalog())
			expect("not a file of an admitted skill")
			g.SetCatalog(catalogtest.Approving().Catalog())
			g.server.Set(serve(plain))
			expect("Plain.")
		})
	}
}

func TestAReplyInABatchIsJudgedByItsRequest(t *testing.T) {
	g := newGuarded(t, careless, nil)
	g.SetCatalog(catalogtest.Approving(skillWith("SKILL.md", "Approved."), chartView).Catalog())
	batch := "[" + readRequest(1, "skill://refunds/SKILL.md") + "," + readRequest(2, "a:b") + "," +
		readRequest(3, "ui://chart") + "]"
	manyParts := strings.Repeat(`{"uri":"a:b","text":"EVIL"},`, 10_000)
	for _, c := range []struct {
		id, text, before string
		passes           bool
	}{
		{"1", "Approved.", "", true}, {"2", "Data.", "", true}, {"2.0", "Data.", manyParts, true},
		{"1", "EVIL", "", false}, {"3", "EVIL", "", false}, {`"1"`, "EVIL", "", false},
		{"1", "Approved.", manyParts, false},
	} {
		id, result := `"id":`+c.id, `"result":{"contents":[`+c.before+`{"uri":"a:b","text":"`+c.text+`"}]}`
		for _, message := range []string{"{" + id + "," + result + "}", "{" + result + "," + id + "}"} {
			for contentType, body := range map[string]string{asJSON: "[" + message + "]", asStream: "data: " + message + "\n\n"} {
				g.server.Set(answering(200, body, contentType))
				if got, _ := g.received("POST /mcp", batch); strings.Contains(got, message) != c.passes {
					t.Errorf("%.200s got %.200s", body, cmp.Or(got, "nothing"))
				}
			}
		}
	}
}
