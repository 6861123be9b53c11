package evidence

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

var (
	epoch    = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	defaults = &policy.Policy{Probes: true, Interval: 5 * time.Minute, ProbeInterval: 6 * time.Hour}
)

func listingOf(version string, definitions ...string) Listing {
	l := Listing{
		URL: "http://a", Server: wire.Server{
			ProtocolVersion: wire.ModernVersion, Info: wire.Implementation{Version: version},
		},
	}
	for _, definition := range definitions {
		tool, _ := rule.Inspect([]byte(definition), nil)
		l.Tools, l.Targets = append(l.Tools, &tool), append(l.Targets, Target{Tool: &tool})
	}
	return l
}

// doNext stands in for the prober. It returns the task that it did or failed, or "" if none is ready.
func (l *Ledger) doNext(now time.Time, fails bool) string {
	next, at, ok := l.NextTask(now)
	if !ok || at.After(now) {
		return ""
	}
	*l = l.clone()
	defer l.settle(now)
	switch {
	case fails:
		l.work.fail(next.id(), Noise("HTTP 503"), l.subject.policy, now)
		return "failed"
	case next.Kind == ToolTask:
		l.record(next.Target, Outcome{})
		return next.Target.Name
	case next.Kind.IsTrait():
		l.recordTrait(next.Kind, Refused)
		return "trait:" + next.Target.Name
	}
	b := l.Begin()
	b.RecordServerLie(next.Kind, "")
	*l = b.Ledger
	return "server"
}

func (l *Ledger) doAll(now time.Time) string {
	var done []string
	for task := l.doNext(now, false); task != ""; task = l.doNext(now, false) {
		done = append(done, task)
	}
	return strings.Join(done, " ")
}

func (l Ledger) restarted(t *testing.T) Ledger {
	var stored struct {
		Memory Memory
		Status v1alpha1.ProbeStatus
	}
	stored.Memory, stored.Status = l.Memory(), l.Status()
	text, _ := json.Marshal(stored)
	stored.Memory, stored.Status = Memory{}, v1alpha1.ProbeStatus{}
	if err := json.Unmarshal(text, &stored); err != nil {
		t.Fatal(err)
	}
	return Restore(stored.Memory, stored.Status)
}

func TestWhatIsDue(t *testing.T) {
	read, write := mcptest.ReadOnly(mcptest.Annotated("read")), mcptest.Optional("write")
	const all = "server server server read trait:read trait:read write"
	for name, c := range map[string]struct {
		listing Listing
		after   time.Duration
		want    string
	}{
		"nothing":              {listingOf("1", write, read), time.Minute, ""},
		"a new description":    {listingOf("1", mcptest.Described(write, "new"), read), time.Minute, ""},
		"a new schema":         {listingOf("1", mcptest.Annotated("write"), read), time.Minute, "write"},
		"the confirming round": {listingOf("1", write, read), 2 * time.Minute, all},
		"a new version":        {listingOf("2", write, read), time.Minute, all},
		"a new tool of a version": {
			listingOf("2", write, read, mcptest.Annotated("new")), time.Minute,
			"server server server new read trait:read trait:read write",
		},
	} {
		for _, restarts := range []bool{false, true} {
			l := Ledger{}.Observe(listingOf("1", write, read), defaults, epoch)
			if got := l.doAll(epoch); got != all {
				t.Fatalf("the first round is %q", got)
			}
			if restarts {
				l = l.restarted(t)
			}
			l = l.Observe(c.listing, defaults, epoch.Add(c.after))
			if got := l.doAll(epoch.Add(c.after)); got != c.want {
				t.Errorf("%s: got %q, want %q", name, got, c.want)
			}
		}
	}
}

func TestRestartStartsAnOpenRoundAgainAndKeepsItsEvidence(t *testing.T) {
	tools := []string{mcptest.ReadOnly(mcptest.Annotated("a")), mcptest.Annotated("b"), mcptest.Optional("c")}
	l := Ledger{}.Observe(listingOf("1", tools...), defaults, epoch)
	l.doAll(epoch)
	l = l.Observe(listingOf("2", tools...), defaults, epoch)
	for task := ""; task != "b"; {
		task = l.doNext(epoch, false)
	}
	l = l.restarted(t).Observe(listingOf("2", tools...), defaults, epoch)
	if got := l.Results().Passed; len(got) != len(tools) {
		t.Errorf("only %v have passed", got)
	}
	if got := l.doAll(epoch); got != "server server server a trait:a trait:a b c" {
		t.Errorf("got %q", got)
	}
}

func TestEvidenceKeptByDigestIsMigrated(t *testing.T) {
	listing := listingOf("1", mcptest.Annotated("good"), mcptest.Annotated("bad"), mcptest.Annotated("rests"))
	fresh := Ledger{}.Observe(listing, defaults, epoch)
	endpoint := fresh.subject.endpoint
	memory := Memory{Traits: Traits{Orphan: Refused}, Outcomes: map[string]Outcome{
		"b" + listing.Tools[0].Digest: {Endpoint: endpoint},
		"b" + listing.Tools[1].Digest: {Endpoint: endpoint, Passed: []PassedLie{{"Region", "is missing"}}},
	}}
	status := v1alpha1.ProbeStatus{
		Subject: fresh.subject.revision, RoundStartTime: &metav1.Time{Time: epoch},
		Resting: []v1alpha1.SuspectTool{{Name: "rests"}},
	}
	l := Restore(memory, status).Observe(listing, defaults, epoch)
	_, good := l.Judge(listing.Targets[0])
	_, bad := l.Judge(listing.Targets[1])
	batch := l.Begin()
	quarantines := batch.Suspect(Task{Target: listing.Targets[2]}, "HTTP 500", false, epoch)
	if got := fmt.Sprint(good, bad, len(l.Memory().Outcomes), len(batch.dueTasks()),
		quarantines); got != "[Enforced] [NotEnforced] 2 0 true" {
		t.Errorf("got %s", got)
	}
}

// Over a month of releases, failing spells and restarts, a tool is enforced exactly as long as its evidence allows.
func TestEvidenceIsNeverTooOldAndNeverLostEarly(t *testing.T) {
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		listing := listingOf("1", mcptest.Annotated("a"), mcptest.Optional("b"))
		var l Ledger
		var listingsAtOnce int
		var failUntil, lastGood, lastFailureStart time.Time
		for now := epoch; now.Sub(epoch) < 30*24*time.Hour; {
			switch random.IntN(20) {
			case 0:
				listing.Server.Info.Version = fmt.Sprint(random.Int())
			case 1:
				l = l.restarted(t)
			case 2:
				if now.After(failUntil.Add(time.Hour)) && !lastGood.IsZero() {
					lastFailureStart, failUntil = now, now.Add(time.Duration(random.IntN(600))*time.Minute)
				}
			}
			before, snapshot := l, fmt.Sprint(l.Memory(), l.Status())
			l = l.Observe(listing, defaults, now)
			if snapshot != fmt.Sprint(before.Memory(), before.Status()) {
				t.Fatalf("seed %d: Observe changed its receiver", seed)
			}
			for task := "-"; task != ""; {
				task = l.doNext(now, now.Before(failUntil))
				if task == "b" {
					lastGood = now
				}
			}

			_, got := l.Judge(listing.Targets[1])
			enforced := reflect.DeepEqual(got, []catalog.Enforcement{catalog.Enforced})
			tooOld := now.Sub(lastGood) > 6*time.Hour+16*time.Minute
			lostEarly := now.Sub(lastFailureStart) < 15*time.Minute-time.Second ||
				now.After(failUntil.Add(6*time.Minute))
			if enforced && tooOld || !enforced && lostEarly {
				t.Fatalf("seed %d at %s: %v; last probed at %s, failing from %s to %s", seed, now, got, lastGood,
					lastFailureStart, failUntil)
			}

			next := now.Add(time.Hour)
			for _, when := range []func() (time.Time, bool){
				l.NextListing, func() (time.Time, bool) { return l.NextProbe(now) },
			} {
				if at, ok := when(); ok && at.Before(next) {
					next = at
				}
			}
			if next.After(now) {
				now, listingsAtOnce = next, 0
			}
			listingsAtOnce++
			if listingsAtOnce > 3 {
				t.Fatalf("seed %d at %s: the ledger keeps asking for another listing at once", seed, now)
			}
		}
	}
}
