package guard

import "net/http"

// checkArguments takes calls of admitted tools, and refuses the first that fails a Deny rule.
func (g *Guard) checkArguments(r *request, current *decisions) (refused *refusal) {
	var header http.Header
	for i := range r.calls {
		call := &r.calls[i]
		rules, m := call.tool.rules, &r.messages[call.place]
		if rules == nil {
			continue
		}
		if rules.ReadsHeaders && header == nil {
			header = r.headerForRules()
		}
		for _, failure := range rules.Judge(m.Arguments, header) {
			g.callMetrics.failuresOf(current.catalog, failure.CallRule).Inc()
			if failure.Audit || g.Audit {
				call.wouldRefuse = append(call.wouldRefuse, failure.ID())
			}
			if !failure.Audit && refused == nil {
				refused = &refusal{reason: failsRule, message: failure.Explanation(), rule: failure.ID(), about: m}
			}
		}
	}
	return refused
}

// headerForRules leaves out what the server will not get.
func (r *request) headerForRules() http.Header {
	header := r.Header.Clone()
	removeHopHeaders(header)
	header.Set("Host", r.Host) // net/http keeps it apart
	return header
}
