package guard

// checkArguments takes calls of admitted tools, and refuses the first that fails a Deny rule.
func (g *Guard) checkArguments(r *request, current *decisions) (refused *refusal) {
	for i := range r.calls {
		call := &r.calls[i]
		rules, m := call.tool.rules, &r.messages[call.place]
		if rules == nil {
			continue
		}
		if rules.ReadsHeaders {
			r.Header.Set("Host", r.Host) // net/http keeps it apart, and does not send this line
		}
		for _, failure := range rules.Judge(m.Arguments, r.Header) {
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
