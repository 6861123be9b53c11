package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"github.com/mcpadmit/mcpadmit/internal/admission/callrule"
	"github.com/mcpadmit/mcpadmit/internal/admission/policy"
	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/cli/report"
	"github.com/mcpadmit/mcpadmit/internal/jsonscan"
	"github.com/mcpadmit/mcpadmit/internal/mcp/inbound"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// savedCall is one line of the file that --calls names.
type savedCall struct {
	line int
	// unreadable is why the guard would refuse the line without judging it.
	unreadable error
	tool       string
	arguments  []byte
	header     http.Header
	expected   string
}

// callMeta is what a line may say in params._meta, since a request has no other place for it.
type callMeta struct {
	Headers map[string]string `json:"mcpadmit.dev/headers"`
	Expect  string            `json:"mcpadmit.dev/expect"`
}

func readCalls(cmd *cobra.Command, file string) (calls []savedCall, _ error) {
	text, err := readText(cmd, file)
	if err != nil {
		return nil, err
	}
	for i, line := range bytes.Split(text, []byte("\n")) {
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		call, err := readCall(line)
		if err != nil {
			return nil, fmt.Errorf("%s, line %d: %w", displayName(file), i+1, err)
		}
		call.line = i + 1
		calls = append(calls, call)
	}
	if len(calls) == 0 {
		return nil, fmt.Errorf("%s holds no call", displayName(file))
	}
	return calls, nil
}

func readCall(line []byte) (savedCall, error) {
	var meta callMeta
	if text := jsonscan.Member(line, "params", "_meta"); text != nil && json.Unmarshal(text, &meta) != nil {
		return savedCall{}, errors.New(
			"in _meta, mcpadmit.dev/expect must be a string, and mcpadmit.dev/headers an object of strings")
	}
	call := savedCall{expected: cmp.Or(meta.Expect, report.CallAllowed), header: http.Header{}}
	for name, value := range meta.Headers {
		call.header.Add(name, value)
	}
	messages, isBatch, err := inbound.ReadMessages(line)
	switch {
	case err != nil && call.expected == report.CallRefused:
		call.unreadable, call.tool = err, wire.TextAt(line, "params", "name")
	case err != nil:
		return call, fmt.Errorf("%w; each line must be one JSON-RPC request", err)
	case isBatch || messages[0].Method != wire.Tool.GetMethod:
		return call, errors.New("each line must be one tools/call request")
	default:
		call.tool, call.arguments = *messages[0].Name, messages[0].Arguments
	}
	return call, nil
}

// judgeCalls does what the guard would, but for its check of the Mcp-Param headers.
func judgeCalls(calls []savedCall, v policy.Verdict, definition func(*rule.Tool) []byte) (judged []report.Call) {
	tools, rules := v.OnlyTools().ByItem(), map[*policy.Tool]*callrule.Rules{}
	for _, call := range calls {
		result := report.Call{
			Line: call.line, Tool: safetext.Bound(call.tool, rule.MaxNameBytes), Expected: call.expected,
			Outcome: report.CallRefused,
		}
		switch tool := tools[rule.ItemNamed(call.tool)]; {
		case call.unreadable != nil:
			result.Message = call.unreadable.Error()
		case tool == nil:
			// It must not pass for the refusal by a rule that a test expects.
			result.Outcome, result.Message = report.CallUnknown, "the server lists no such tool"
		case !tool.Admitted && !tool.Held():
			result.Rule, result.Message = tool.Cause().Rule, "the tool is excluded by "+tool.Cause().Rule
		default:
			if _, isKnown := rules[tool]; !isKnown {
				rules[tool] = callrule.For(v.Calls, tool.Name, definition(&tool.Tool))
			}
			result.Outcome = report.CallAllowed
			call.applyRules(rules[tool], &result)
		}
		judged = append(judged, result)
	}
	return judged
}

// applyRules takes nil for a tool that has none.
func (c savedCall) applyRules(rules *callrule.Rules, result *report.Call) {
	if rules == nil {
		return
	}
	for _, failure := range rules.Judge(c.arguments, c.header) {
		switch {
		case failure.Audit:
			result.WouldRefuse = append(result.WouldRefuse, failure.ID())
		case result.Outcome == report.CallAllowed:
			result.Outcome, result.Rule, result.Message = report.CallRefused, failure.ID(), failure.Explanation()
		}
	}
}
