package change

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// explain gives each finding the edit that causes it. An edit that brings new words stays a change of its own.
func explain(edits, findings []Change) []Change {
	unexplained := map[string]int{}
	for i, finding := range slices.Backward(findings) {
		unexplained[finding.Pointer] = i
		if member := memberOf(finding.Pointer); member == "annotations" || member == "execution" {
			unexplained["/"+member] = i // one edit may add or remove all of that member
		}
		if finding.isDoubted {
			findings[i].Message += " The old schema may have refused the same calls."
		}
	}
	var others []Change
	for _, edit := range edits {
		i, isFound := unexplained[edit.Pointer]
		if isFound && mayBeCause(edit) && (edit.Class == Compatible || edit.After == nil) {
			findings[i].Before, findings[i].After = edit.Before, edit.After
			delete(unexplained, edit.Pointer)
			continue
		}
		if effect := effectOf(edit, findings); effect != nil {
			edit.Class, edit.Message, edit.isLoss = effect.Class, effect.Message, effect.isLoss
		}
		others = append(others, edit)
	}
	return append(findings, others...)
}

// mayBeCause is false for the half of a set's change that allows more calls, or promises more of a result.
func mayBeCause(edit Change) bool {
	isRequired := jsontext.Pointer(edit.Pointer).LastToken() == "required"
	isOfResult := memberOf(edit.Pointer) == "outputSchema"
	return !edit.isOfSet || (edit.After != nil) == (isRequired != isOfResult)
}

// effectOf returns the finding that an edit of a reference or of a combinator brings about at another place, or nil.
func effectOf(edit Change, findings []Change) *Change {
	at := jsontext.Pointer(edit.Pointer)
	combinators := []string{"allOf", "anyOf", "oneOf"}
	if slices.Contains(combinators, at.Parent().LastToken()) {
		at = at.Parent()
	}
	isReference := at.LastToken() == "$ref"
	if edit.Class != Compatible || !isReference && !slices.Contains(combinators, at.LastToken()) {
		return nil
	}
	for i, finding := range findings {
		isInDefinition := strings.Contains(finding.Pointer, "/$defs/") ||
			strings.Contains(finding.Pointer, "/definitions/")
		isBehindReference := isReference && edit.After != nil && isInDefinition &&
			memberOf(finding.Pointer) == memberOf(edit.Pointer)
		if finding.Class != Privilege &&
			(at.Parent().Contains(jsontext.Pointer(finding.Pointer)) || isBehindReference) {
			return &findings[i]
		}
	}
	return nil
}
