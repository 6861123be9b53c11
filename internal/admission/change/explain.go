package change

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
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
		switch effect := effectOf(edit, findings); {
		case effect == nil:
		case effect.Before == nil && effect.After == nil && !effect.isTooComplex:
			effect.Before, effect.After = edit.Before, edit.After
			delete(unexplained, effect.Pointer)
			continue
		default:
			edit.Class, edit.Message, edit.isLoss = effect.Class, effect.Message, effect.isLoss
			edit.EndsPin = effect.isTooComplex && looksLikeBrokenArgument(edit)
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

// effectOf returns the finding that an edit may bring about at another place, or nil.
func effectOf(edit Change, findings []Change) *Change {
	if edit.Class != Compatible && edit.After != nil {
		return nil
	}
	at := jsontext.Pointer(edit.Pointer)
	holder, isThroughReference := narrowedBy(at, edit.After == nil)
	for i, finding := range findings {
		place := jsontext.Pointer(finding.Pointer)
		isInDefinition := strings.Contains(finding.Pointer, "/$defs/") ||
			strings.Contains(finding.Pointer, "/definitions/")
		isNarrowed := holder != "" && (holder.Contains(place) || isThroughReference && isInDefinition)
		isNarrowed = isNarrowed || place == at.Parent() && place.LastToken() == "oneOf" // the new branch may overlap
		isUncompared := finding.isTooComplex && place.Contains(at) &&
			(edit.Class == Compatible || looksLikeBrokenArgument(edit))
		if finding.Class != Privilege && memberOf(finding.Pointer) == memberOf(edit.Pointer) &&
			(isNarrowed || isUncompared) {
			return &findings[i]
		}
	}
	return nil
}

// looksLikeBrokenArgument goes by the edit alone: an argument is gone, is newly required, or has lost a type.
func looksLikeBrokenArgument(edit Change) bool {
	switch at := jsontext.Pointer(edit.Pointer); {
	case memberOf(edit.Pointer) != "inputSchema":
		return false
	case at.Parent().LastToken() == "properties":
		return edit.After == nil
	case at.LastToken() == "required":
		return edit.After != nil
	case at.LastToken() == "type" && edit.isOfSet:
		return edit.After == nil
	case at.LastToken() == "type":
		return edit.Before != nil && typesIn(edit.Before)&^typesIn(edit.After) != 0
	}
	return false
}

func typesIn(declared jsontext.Value) kind {
	value, _ := canonical.Parse(declared) // an absent type allows any
	return schema{value: object{"type": value}}.types()
}

// narrowedBy returns the schema that an edit of a reference or of a combinator can narrow, or "".
func narrowedBy(at jsontext.Pointer, isRemoval bool) (holder jsontext.Pointer, isThroughReference bool) {
	switch keyword, parent := at.LastToken(), at.Parent().LastToken(); {
	case isRemoval && (parent == "anyOf" || parent == "oneOf"), !isRemoval && parent == "allOf":
		return at.Parent().Parent(), false
	case !isRemoval && slices.Contains([]string{"$ref", "allOf", "anyOf", "oneOf"}, keyword):
		return at.Parent(), keyword == "$ref"
	}
	return "", false
}
