package backend_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
	"github.com/mcpadmit/mcpadmit/test/mcptest"
)

// release is a version of a server, and what the truth about it is.
type release struct {
	*mcptest.Mock
	// guardable holds the admissible tools, and those whose only fault is in how the server checks headers.
	admissible, guardable []string
	digests               map[string]v1alpha1.Digest
}

func randomRelease(random *rand.Rand) release {
	r := release{
		Mock: &mcptest.Mock{
			Version: fmt.Sprint(random.Uint64()), SkipParamHeaders: random.IntN(4) == 0,
			AcceptOrphans: random.IntN(4) == 0,
		},
	}
	r.digests = map[string]v1alpha1.Digest{}
	for _, name := range toolNames {
		forms := []struct {
			definition string
			admissible bool
		}{
			{mcptest.Plain(name, ""), true}, {mcptest.BadAnnotation(name), false},
			{mcptest.Annotated(name), !r.SkipParamHeaders}, {
				mcptest.Optional(name), !r.SkipParamHeaders && !r.AcceptOrphans,
			},
		}
		if i := random.IntN(len(forms) + 1); i < len(forms) {
			r.Tools = append(r.Tools, forms[i].definition)
			r.digests[name] = v1alpha1.Digest(digestOf(forms[i].definition))
			if forms[i].definition != mcptest.BadAnnotation(name) {
				r.guardable = append(r.guardable, name)
			}
			if forms[i].admissible {
				r.admissible = append(r.admissible, name)
			}
		}
	}
	return r
}

// Over days of releases, noise, outages, edits and restarts, only a release changes what is admitted,
// and then to the truth.
func TestOnlyTheServerChangesItsVerdicts(t *testing.T) {
	t.Parallel()
	turnedAway := []http.Handler{mcptest.Status(404), mcptest.Status(403), mcptest.Status(503), mcptest.Limited(7)}
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			current := randomRelease(random)
			simulate(t, current, func(s *simulation) {
				s.object.Spec.Interval.Duration = 20 * time.Minute
				s.settle(strings.Join(current.admissible, " "))
				for start := time.Now(); time.Since(start) < 72*time.Hour; {
					before := current
					var handler http.Handler = current
					switch random.IntN(8) {
					case 0:
						current = randomRelease(random)
						handler = mcptest.Divert(until(time.Now().Add(time.Minute)),
							mcptest.Divert(mcptest.IsCall, before, current), current)
					case 1:
						handler = mcptest.Divert(
							atRandom(random.Uint64(), 20),
							turnedAway[random.IntN(len(turnedAway))],
							current,
						)
					case 2:
						handler = mcptest.Status(503)
					case 3:
						handler = mcptest.Divert(until(time.Now().Add(10*time.Second)),
							&mcptest.Mock{Version: current.Version}, current)
					case 4:
						s.restart()
					case 5:
						s.restoreFromBackup()
					case 6:
						s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.Suspend = random.IntN(2) == 0 })
					case 7:
						s.requestCheck()
					}
					s.server.Set(handler)
					if !s.object.Spec.Suspend {
						s.poll()
					}
					s.run(time.Duration(random.IntN(20)) * time.Second)
					if random.IntN(3) == 0 {
						s.restart()
					}
					s.run(time.Duration(25+random.IntN(300)) * time.Minute)
					s.edit(func(spec *v1alpha1.MCPBackendSpec) { spec.Suspend = false })

					truth := strings.Join(current.admissible, " ")
					s.expectAdmitted(truth)
					if before.Mock == current.Mock {
						s.expect("catalogs that differ from the truth",
							slices.DeleteFunc(s.catalogs, func(c string) bool { return c == truth }), "[]")
					}
					s.expect("runs", current.Runs.Load(), 0)
					s.catalogs = nil
				}
			})
		})
	}
}
