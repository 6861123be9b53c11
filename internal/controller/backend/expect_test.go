package backend_test

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
)

func (s *simulation) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *simulation) expect(what string, got, want any) {
	s.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		s.Fatalf("%s: got %v, want %v\ncatalogs: %q\nEvents: %q\nstatus: %+v", what, got, want, s.catalogs,
			s.events, s.object.Status)
	}
}

func (s *simulation) admitted() string {
	return strings.Join(s.published.Verdict.ExportableNames(), " ")
}

func (s *simulation) expectAdmitted(names string) {
	s.Helper()
	s.expect("admitted", s.admitted(), names)
}

// expectExcluded takes the rule, and a part of the message.
func (s *simulation) expectExcluded(tool, ruleName, text string) {
	s.Helper()
	cause := s.state.Wanted.Catalog.Verdict.ByItem()[rule.ItemLabelled(tool)].Cause()
	if cause == nil || cause.Rule != ruleName || !strings.Contains(cause.Message(), text) {
		s.Fatalf("%s: got %+v, want %s with %q", tool, cause, ruleName, text)
	}
}

// expectCondition takes "Status/Reason".
func (s *simulation) expectCondition(conditionType, want string) {
	s.Helper()
	got := meta.FindStatusCondition(s.object.Status.Conditions, conditionType)
	if got == nil {
		got = &metav1.Condition{}
	}
	s.expect(conditionType, string(got.Status)+"/"+got.Reason, want)
}

func (s *simulation) expectNoCatalogWrite() {
	s.Helper()
	s.expect("catalog writes", len(s.catalogs), 0)
}

func (s *simulation) calls() int { return len(s.server.Requests("tools/call")) }
