package backend_test

import (
	"encoding/base64"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/format/review"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// history reads it from the stored form.
func (s *simulation) history() review.History {
	s.Helper()
	history, err := s.record().History()
	s.must(err)
	return history
}

func (s *simulation) story(tool string) string {
	var words []string
	for _, event := range s.history().Tools[rule.ItemLabelled(tool)].Events {
		words = append(words, strings.TrimSpace(string(event.Change)+" "+event.Reason+event.ApprovedBy))
	}
	return strings.Join(words, ", ")
}

func (s *simulation) expectKept(tool, definition string, want bool) {
	s.Helper()
	s.expect("whether the history has this definition of "+tool,
		s.history().Tools[rule.ItemLabelled(tool)].Definition(digestOf(definition)) != nil, want)
}

func (s *simulation) deploy(definitions ...string) {
	s.server.Set(&mcptest.Mock{Tools: definitions})
	s.poll()
	s.run(time.Minute)
}

func TestHistoryCopiesOnlyDefinitionsThatItNeeds(t *testing.T) {
	v1, v2, steady := mcptest.Plain("a", "v1"), mcptest.Plain("a", "v2"), mcptest.Plain("b", "steady")
	simulate(t, &mcptest.Mock{Tools: []string{v1, steady}}, func(s *simulation) {
		s.settle("a b")
		s.expect("a first listing writes no record", len(s.api.configMaps) == 1, true)

		s.deploy(v2, steady)
		s.expectKept("a", v1, true)
		s.expectKept("a", v2, false)

		s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.Tools.Exclude = []v1alpha1.Pattern{"*"} })
		s.run(time.Minute)
		s.expectKept("a", v2, true)
		s.expectKept("b", steady, false)
		s.expect("a", s.story("a"), "Changed, Excluded FilteredByPolicy")

		s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.Tools.Exclude = nil })
		s.run(time.Minute)
		s.expectKept("a", v2, false)

		// A tool that vanishes and comes back changed is compared with what it was.
		s.deploy(v2)
		s.deploy(v2, mcptest.Plain("b", "changed"))
		events := s.history().Tools[rule.ItemLabelled("b")].Events
		s.expect("what b replaced", events[len(events)-1].PreviousDigest, digestOf(steady))
		s.expectKept("b", steady, true)
	})
}

func TestHistoryNamesTheApproverOfEachDigest(t *testing.T) {
	versions := []string{
		mcptest.Plain("a", "v1"), mcptest.Plain("a", "v2"), mcptest.Plain("a", "v3"), mcptest.Plain("a", "v4"),
	}
	simulate(t, &mcptest.Mock{Tools: versions[:1]}, func(s *simulation) {
		approve := func(who, definition string) {
			s.object.Annotations = map[string]string{v1alpha1.ApprovedByAnnotation: who}
			s.edit(func(spec *v1alpha1.MCPBackendSpec) {
				spec.Approval.Digests["a"] = append(spec.Approval.Digests["a"], v1alpha1.Digest(digestOf(definition)))
			})
		}
		s.object.Spec.Approval = v1alpha1.Approval{Required: true, Digests: map[string]v1alpha1.DigestList{}}
		s.settle("")
		approve("alice", versions[0])
		s.run(time.Minute)
		approve("bob", versions[1])
		s.run(time.Minute)
		s.deploy(versions[1])
		s.expect("a", s.story("a"), "Excluded NotApproved, Approved alice, Readmitted, Approved bob, Changed")

		// Of two edits that are seen as one, the annotation tells of the last alone.
		approve("carol", versions[2])
		approve("dave", versions[3])
		s.run(time.Minute)
		s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.Approval.Digests["a"] = spec.Approval.Digests["a"][1:] })
		s.run(time.Minute)
		s.expect("a", strings.HasSuffix(s.story("a"), "Changed, Approved, Approved, Withdrawn"), true)
	})
}

func TestNoisyToolsPushOutNoOthers(t *testing.T) {
	v1, v2 := mcptest.Plain("quiet", "v1"), mcptest.Plain("quiet", "v2")
	simulate(t, &mcptest.Mock{Tools: []string{v1}}, func(s *simulation) {
		s.settle("quiet")
		s.deploy(v2)
		source, noise := rand.NewChaCha8([32]byte{}), make([]byte, 15_000)
		for round := range 40 {
			_, _ = source.Read(noise)
			tools := []string{v2, mcptest.Plain("noisy", base64.StdEncoding.EncodeToString(noise))}
			for i := range 20 {
				tools = append(tools, mcptest.Plain(fmt.Sprint("renamed-", round, "-", i), ""))
			}
			s.deploy(tools...)
		}
		history := s.history()
		s.expect("quiet", s.story("quiet"), "Changed")
		s.expectKept("quiet", v1, true)
		s.expect("events of the noisy tool", len(history.Tools[rule.ItemLabelled("noisy")].Events), 10)
		s.expect("it has some definitions", len(history.Tools[rule.ItemLabelled("noisy")].Definitions) > 0, true)
		maps.DeleteFunc(history.Tools, func(_ rule.Item, tool review.ToolHistory) bool {
			return len(tool.Definitions) == 0
		})
		s.expect("tools with definitions, these two and the last to vanish", len(history.Tools), 2+100)
		s.expect("the history is bounded",
			len(s.api.payload(review.ConfigMapName(orders.Name)).BinaryData["history.json.gz"]) <= 96<<10, true)
	})
}
