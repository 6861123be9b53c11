package guard

import (
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

// appendField leaves out an empty one.
func appendField(line []byte, key, value string) []byte {
	if value == "" {
		return line
	}
	line = append(append(append(line, `,"`...), key...), `":`...)
	line, _ = jsontext.AppendQuote(line, logged(value)) // which has made it valid UTF-8
	return line
}

func logFieldsOf(backend catalog.Backend, tool, digest string) []byte {
	fields := appendField(nil, "msg", "Call")
	if backend.Name != "" {
		fields = appendField(fields, "backend", backend.Namespace+"/"+backend.Name)
	}
	return appendField(appendField(fields, "tool", tool), "digest", digest)
}

// logCall writes one line of JSON, in one write. Every call pays for it, so it is put together by hand.
func (g *Guard) logCall(r *request, call *loggedCall) {
	buffer := lineBuffers.Get()
	defer lineBuffers.Put(buffer)
	line := buffer[:0]
	line = append(line, `{"time":"`...)
	line = append(r.started.UTC().AppendFormat(line, time.RFC3339Nano), '"')
	line = append(line, call.tool.logFields...)
	line = append(append(append(line, `,"outcome":"`...), call.outcome...), '"')
	line = strconv.AppendFloat(append(line, `,"duration":`...), call.duration.Seconds(), 'f', 6, 64)
	wouldRefuse := call.wouldRefuse
	if call.outcome == outcomeRefused {
		line = appendField(line, "reason", call.reason)
		line = appendField(line, "rule", call.rule)
	} else if call.reason != "" && call.reason != failsRule.name {
		wouldRefuse = append(wouldRefuse, call.reason)
	}
	line = appendField(line, "wouldRefuse", strings.Join(wouldRefuse, ","))
	line = appendField(line, "traceId", call.traceID)
	line = appendField(line, "caller", g.callerOf(r))
	_, _ = g.CallLog.Write(append(line, "}\n"...)) // a log that fails must not cost calls
}

func (g *Guard) callerOf(r *request) string {
	return strings.Join(r.Header.Values(g.CallerHeader), ", ")
}
