package guard

import (
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// logCall writes one line of JSON, in one write. Every call pays for it, so it is put together by hand.
func (g *Guard) logCall(r *request, call *loggedCall) {
	line := append(make([]byte, 0, 512), `{"time":"`...)
	line = append(r.started.UTC().AppendFormat(line, time.RFC3339Nano), '"')
	add := func(key, value string) {
		if value != "" {
			line = append(append(append(line, `,"`...), key...), `":`...)
			line, _ = jsontext.AppendQuote(line, logged(value)) // which has made it valid UTF-8
		}
	}
	add("msg", "Call")
	if call.backend.Name != "" {
		add("backend", call.backend.Namespace+"/"+call.backend.Name)
	}
	add("tool", call.tool)
	add("digest", call.digest)
	add("outcome", string(call.outcome))
	line = strconv.AppendFloat(append(line, `,"duration":`...), call.duration.Seconds(), 'f', 6, 64)
	wouldRefuse := call.wouldRefuse
	if call.outcome == outcomeRefused {
		add("reason", call.reason)
		add("rule", call.rule)
	} else if call.reason != "" && call.reason != failsRule.name {
		wouldRefuse = append(wouldRefuse, call.reason)
	}
	add("wouldRefuse", strings.Join(wouldRefuse, ","))
	add("traceId", call.traceID)
	add("caller", g.callerOf(r))
	_, _ = g.CallLog.Write(append(line, "}\n"...)) // a log that fails must not cost calls
}

func (g *Guard) callerOf(r *request) string {
	return strings.Join(r.Header.Values(g.CallerHeader), ", ")
}
