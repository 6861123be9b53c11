package rule

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
)

// This file and ajv.go hold what makes an official SDK's client refuse a whole list.
// The interop suite measures each case.

const (
	// The Python client's parser stops at 200 levels, of which the reply takes three before it reaches a tool.
	maxPythonLevels = 197
	maxPythonDigits = 4300
)

// checkParsers looks for JSON that clients cannot parse at all. It must come before the schemas' numbers are clamped.
func (in *inspection) checkParsers(tool map[string]any) {
	for _, key := range sortedKeys(tool) {
		// The Go client reads the numbers in these as doubles, and skips unknown fields.
		asDoubles := key == "inputSchema" || key == "outputSchema" || key == "_meta"
		if found := findUnparsable(tool[key], 2, asDoubles); found != nil {
			slices.Reverse(found.steps)
			in.reportWithFix(BreaksClients, pathOf(key).below(found.steps...), found.fix, "%s", found.problem)
		}
	}
}

type unparsable struct {
	// steps lead to it, the last first.
	steps        []string
	problem, fix string
}

// findUnparsable returns the first such value in the order of keys, or nil.
func findUnparsable(value any, level int, asDoubles bool) *unparsable {
	var first *unparsable
	switch value := value.(type) {
	case json.Number:
		return unparsableNumber(value, asDoubles)
	case map[string]any:
		var firstKey string
		for key, member := range value {
			if found := findUnparsable(member, level+1, asDoubles); found != nil && (first == nil || key < firstKey) {
				first, firstKey = found, key
			}
		}
		if first != nil {
			first.steps = append(first.steps, firstKey)
		}
	case []any:
		for i := 0; i < len(value) && first == nil; i++ {
			first = findUnparsable(value[i], level+1, asDoubles)
			if first != nil {
				first.steps = append(first.steps, strconv.Itoa(i))
			}
		}
	default:
		return nil
	}
	if level > maxPythonLevels {
		return &unparsable{
			problem: "The JSON is nested so deeply that the Python client refuses the whole list.",
			fix:     "Nest the definition less than 190 levels deep.",
		}
	}
	return first
}

func unparsableNumber(number json.Number, asDoubles bool) *unparsable {
	if !isOddNumber(number) {
		return nil
	}
	const fix = "Use a number below 1e308."
	rounded, _ := number.Float64()
	if asDoubles && math.IsInf(rounded, 0) {
		return &unparsable{
			problem: "The number is too large for a 64-bit float, so Go clients refuse the whole list.", fix: fix,
		}
	}
	if whole := strings.IndexAny(string(number)+".", ".eE"); whole > maxPythonDigits {
		return &unparsable{
			problem: "The number has so many digits that the Python client refuses the whole list.", fix: fix,
		}
	}
	return nil
}

const outputFix = `Set "type": "object" at the root of outputSchema, and wrap any other result in an object.`

func (in *inspection) checkOutputType(output map[string]any) {
	if output["type"] != "object" {
		in.tool.outputIsNoObject = true
		in.reportWithFix(UnportableSchema, pathOf("outputSchema", "type"), outputFix,
			`The root type is %s, not "object". `+
				`Only protocol 2026-07-28 allows that, and TypeScript clients on an older one refuse the whole list.`,
			showMember(output, "type"))
	}
}

// OnOlderProtocol returns the tool as it is judged if it was listed on a protocol before 2026-07-28.
func (t *Tool) OnOlderProtocol() *Tool {
	if !t.outputIsNoObject {
		return t
	}
	const problem = `The root type is not "object", which this server's protocol version requires. ` +
		"TypeScript clients refuse the whole list."
	older := t.With(BreaksClients.At("/outputSchema/type", problem).WithFix(outputFix))
	older.outputIsNoObject = false // so that it is reported once
	return older
}
