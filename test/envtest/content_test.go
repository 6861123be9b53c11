package envtest

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpadmit/mcpadmit/test/cluster"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

func (w *world) getsContent(guard *cluster.Guard, want mcptest.Content) func() error {
	return func() error {
		got, err := mcptest.ContentAt(w.Context(), &mcp.StreamableClientTransport{Endpoint: guard.URL})
		return errors.Join(err, equal("the content", got, want))
	}
}

func TestEachKindOfContentAwaitsItsReview(t *testing.T) {
	w := newWorld(t)
	served := mcptest.Saying("Old words.")
	b := w.backend("b", served.Server(mcptest.WithView).Stateful(), underApprovalAndGuard)
	b.expect("NoToolsAdmitted")
	guard := b.guard()
	w.must(w.getsContent(guard, mcptest.Content{})())
	w.kubectl("mcpadmit", "approve", "b", "--all")
	w.await(w.getsContent(guard, served))

	for _, c := range []struct {
		name, review, verdict string
		words                 *string
	}{
		{"server/instructions", "/instructions: [-Old-]{+Newer+} words.", "guarded", &served.Instructions},
		{"prompt/review", "/prompt/description: [-Old-]{+Newer+} words.", "guarded", &served.Prompt},
		{"template/" + mcptest.TemplateURI, "/template/description: [-Old-]{+Newer+}", "guarded", &served.Template},
		{"view/" + mcptest.ViewURI, "The HTML has changed, from 10 bytes to 12.", "held", &served.View},
		{"skill/" + mcptest.SkillURI, "/skill/frontmatter/description: [-Old-]{+Newer+}", "held", &served.Skill},
	} {
		if c.verdict == "held" {
			*c.words = ""
		}
		meanwhile := served
		*c.words = "Newer words."
		b.server.Set(served.Server(mcptest.WithView).Stateful())
		w.must(w.getsContent(guard, meanwhile)())

		b.recheck()
		w.await(func() error { return contains(w.kubectl("mcpadmit", "diff", "b"), "0 removed, 1 changed", c.review) })
		w.expectIn(w.kubectl("mcpadmit", "why", "b", c.name), c.name+" is "+c.verdict)
		w.await(func() error { return contains(guard.Output(), string(b.read().Status.Catalog.Digest)) })
		w.must(errors.Join(w.getsContent(guard, meanwhile)(), isShown(w.agentOf(guard), "chart")()))
		b.expectEvents("Content " + c.name + " has a new definition")

		w.expectIn(w.kubectl("mcpadmit", "approve", "b", c.name, "--prune"), "Approved "+c.name, "Withdrew "+c.name)
		w.await(w.getsContent(guard, served))
		w.await(func() error {
			return contains(w.kubectl("mcpadmit", "history", "b", c.name), c.name+" changed", c.name+" was approved by")
		})
	}

	w.kubectl("mcpadmit", "revoke", "b", "server/instructions")
	b.edit("content: {exclude: [prompt/*, resources]}")
	served.Instructions, served.Prompt, served.Template = "", "", ""
	w.await(w.getsContent(guard, served))
	b.expect("Ready=True", "Admitted 1 of 1", "Content that is held or excluded: 3")
	w.expectIn(w.kubectl("mcpadmit", "why"), "server/instructions", "NotApproved")
}

func TestTheFilesOfASkillMayBeThoseOfEitherApprovedVersion(t *testing.T) {
	s := newService(t)
	version := func(words string) http.Handler {
		return mcptest.Content{Skill: words}.Server(mcptest.Plain("a", "")).Stateless()
	}
	s.addPods(version("Old."), false, "old-1")
	b := s.backendAt("b", s.URL(), underApprovalAndGuard)
	b.expect("NoToolsAdmitted")
	s.kubectl("mcpadmit", "approve", "b", "--all")
	b.expectReady()
	s.addPods(version("New."), false, "new-1")
	s.await(func() error { return contains(s.kubectl("mcpadmit", "diff", "b"), "1 changed") })
	s.kubectl("mcpadmit", "approve", "b", "--all")

	behindGuard := s.serve(version("Old."))
	guard := s.startGuard(behindGuard.Endpoint().String(), "--backend", b.namespace+"/"+b.name)
	read := func(words string) error {
		behindGuard.Set(version(words))
		session, err := mcp.NewClient(&mcp.Implementation{Name: "agent", Version: "1"}, nil).
			Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: guard.URL}, nil)
		s.must(err)
		_, err = session.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: mcptest.SkillURI})
		return errors.Join(err, session.Close())
	}
	s.await(func() error { return errors.Join(read("Old."), read("New.")) })
	s.expectIn(fmt.Sprint(read("Unreviewed.")), "does not have the digest")
}

func TestAnAnnouncedPromptIsListedAtOnce(t *testing.T) {
	w := newWorld(t)
	server := mcptest.Content{Prompt: "Old."}.Server(mcptest.Plain("a", ""))
	b := w.backend("b", server.Stateless(), "interval: 24h")
	b.expectReady()
	w.await(func() error { return equal("a listing has followed the subscription", b.server.Listings() > 1, true) })
	server.PutPrompt("hiding", "\U000E0041")
	b.expectEvents("Content prompt/hiding is excluded by HiddenCharacters")
}

// The steps are those of CHANGELOG.md.
func TestAnUpgradeLeavesNoGapInContent(t *testing.T) {
	w := ownCluster(t)
	chart, oldManager := w.buildRelease(releaseWithPolicies, "manager")
	_, oldGuard := w.buildRelease(releaseWithPolicies, "guard")
	cli := func(args ...string) {
		_, err := w.cluster.Run("", filepath.Join(shared.Dir, "kubectl-mcpadmit"), args...)
		w.must(err)
	}
	var err error
	w.release, err = w.cluster.Install(chart, "mcpadmit", "mcpadmit-system", cluster.AllowLoopback)
	w.must(err)
	old, err := w.release.StartManager(oldManager, "--leader-elect=false")
	w.must(err)
	t.Cleanup(old.Crash)
	content := mcptest.Saying("Words.")
	b := w.backend("b", content.Server(mcptest.WithView).Stateless(), "approval: {required: true}")
	b.expect("NoToolsAdmitted")
	cli("approve", "b", "--all")
	b.expectAdmitted("chart")
	released, err := cluster.StartGuard(oldGuard, []string{"KUBECONFIG=" + w.cluster.Kubeconfig},
		b.server.Endpoint().String(), "--backend", b.namespace+"/"+b.name)
	w.must(err)
	t.Cleanup(released.Crash)
	serves := func(guard *cluster.Guard) {
		t.Helper()
		w.await(func() error { return contains(guard.Output(), string(b.read().Status.Catalog.Digest)) })
		w.must(errors.Join(w.getsContent(guard, content)(), isShown(w.agentOf(guard), "chart")()))
	}
	serves(released)

	t.Log("The new operator holds the content, which the released guard goes on serving.")
	old.Crash()
	w.release, err = w.cluster.Install(cluster.Chart, "mcpadmit", "mcpadmit-system", cluster.AllowLoopback)
	w.must(err)
	w.start("--leader-elect=false")
	b.expect("Ready=True", "Content that is held or excluded: 5")
	serves(released)

	t.Log("Once it is approved, a new guard serves it from its start.")
	cli("approve", "b", "--all")
	w.await(func() error { return equal("admitted content", b.read().Status.Content.Admitted, 5) })
	serves(released)
	serves(b.guard())
}

// MCPADMIT_REAL_UPGRADES is as in TestRealUpgrades.
func TestRealUpgradesShowTheirContent(t *testing.T) {
	dir := os.Getenv("MCPADMIT_REAL_UPGRADES")
	if dir == "" {
		t.Skip("MCPADMIT_REAL_UPGRADES is not set")
	}
	w := emptyWorld(t)
	for pair, want := range map[string]string{
		"context7-2.2.2 context7-4.1.1":             "server/instructions (changed)",
		"everything-2026.1.14 everything-2026.8.31": "prompt/",
		"app-1.1.0 app-1.7.5":                       "view/ui://get-time/mcp-app.html: The HTML has changed",
	} {
		older, newer, _ := strings.Cut(pair, " ")
		review, err := w.cluster.Run("", filepath.Join(shared.Dir, "kubectl-mcpadmit"), "diff",
			"--base", filepath.Join(dir, older+".json"), "--from", filepath.Join(dir, newer+".json"))
		w.must(errors.Join(err, contains(review, want)))
	}
}
