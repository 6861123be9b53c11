package rule

import (
	"regexp"
	"slices"
	"strings"
)

// These are in lower case, and without separators.
var (
	argumentsKeys = []string{
		"arguments", "args", "kwargs", "params", "parameters", "input", "inputs", "payload",
		"toolarguments", "toolargs", "toolparams", "toolparameters", "toolinput",
		"argumentsjson", "argsjson", "paramsjson",
	}
	toolKeys = []string{"tool", "toolname", "toolid", "toolslug", "toolkey", "targettool"}
	// nameKeys count only beside words that speak of tools.
	nameKeys = regexp.MustCompile(`^(action|command|endpoint|function|method|operation|target)?(name|id|slug)?$`)

	keySeparators = strings.NewReplacer("_", "", "-", "")
	mentionsTools = regexp.MustCompile(`(?i)(^|[^a-z])tools?([^a-z]|$)`)
	runsTools     = regexp.MustCompile(
		`(?i)(^|[^a-z])(call|exec|execute|invoke|run|dispatch|route|use)s?[-_ ]?([a-z']+[-_ ]){0,4}tools?([^a-z]|$)|` +
			`command router|invoke_api_endpoint`) // as the servers of Azure and of Stainless call theirs
	// isAdvice matches the way in which most descriptions use the word, which is for one particular tool.
	isAdvice = regexp.MustCompile(
		`(?i)\bthis tool\b|\b(use|call) (the )?[^ ]+ tool (first|instead|to)\b|[^ ]+_[^ ]+ tool\b`)
)

func bare(key string) string { return strings.ToLower(keySeparators.Replace(key)) }

// checkDispatcher takes the subschemas of an input schema. One that runs several tools has the pair inside an array.
func (in *inspection) checkDispatcher(tool map[string]any, subschemas []*subschema) {
	var places []*path
	var keys []string
	for _, s := range subschemas {
		properties, _ := s.get("properties").(map[string]any)
		if !takesArguments(properties) {
			continue
		}
		for _, key := range keysThatNameATool(tool, properties) {
			places = append(places, s.at.below("properties", key))
			keys = append(keys, key)
		}
	}
	switch {
	case len(places) == 1:
		in.report(DispatcherTool, places[0],
			"The tool seems to run the tool that %s names, which may be an excluded one.", show(keys[0]))
	case len(places) > 1: // the operator keeps one finding, and a rule on one property must not end it
		in.report(DispatcherTool, &subschemas[0].at,
			"The tool seems to run other tools, which may be excluded. %d properties may name one, such as %s and %s.",
			len(places), show(places[0].pointer()), show(places[1].pointer()))
	}
}

// keysThatNameATool prefers those that say so themselves.
func keysThatNameATool(tool, properties map[string]any) []string {
	var certain, likely []string
	for _, key := range sortedKeys(properties) {
		switch {
		case step(properties[key], "type") == "boolean":
		case slices.Contains(toolKeys, bare(key)):
			certain = append(certain, key)
		case nameKeys.MatchString(bare(key)) && speaksOfTools(tool, properties[key]):
			likely = append(likely, key)
		}
	}
	if certain != nil {
		return certain
	}
	return likely
}

func takesArguments(properties map[string]any) bool {
	for key := range properties {
		if slices.Contains(argumentsKeys, bare(key)) {
			return true
		}
	}
	return false
}

func speaksOfTools(tool map[string]any, property any) bool {
	withoutAdvice := func(text any) string {
		words, _ := text.(string)
		return isAdvice.ReplaceAllString(words, ".")
	}
	return mentionsTools.MatchString(withoutAdvice(step(property, "description"))) ||
		runsTools.MatchString(withoutAdvice(tool["name"])) || runsTools.MatchString(withoutAdvice(tool["description"]))
}
