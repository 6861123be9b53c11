package change

import (
	"bytes"
	"maps"
	"slices"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// hint is one of a tool's annotations. Its default is the wide value, with which a tool may do the most.
type hint struct {
	name            string
	wide            bool
	widens, narrows string
}

var allHints = []hint{
	{"readOnlyHint", false, "is no longer read-only", "is now read-only"},
	{"destructiveHint", true, "is now destructive", "is no longer destructive"},
	{"idempotentHint", false, "is no longer idempotent", "is now idempotent"},
	{"openWorldHint", true, "now reaches an open world", "no longer reaches an open world"},
}

// isAboutWrites is true for the hints that mean nothing for a read-only tool.
func (h hint) isAboutWrites() bool { return h.name == "destructiveHint" || h.name == "idempotentHint" }

func isReadOnly(tool object) bool { return asObject(tool["annotations"])["readOnlyHint"] == true }

func (h hint) isWide(tool object) bool {
	return asObject(tool["annotations"])[h.name] != !h.wide && (!h.isAboutWrites() || !isReadOnly(tool))
}

func privilege(widens bool, pointer, what string) Change {
	if widens {
		return found(Privilege, pointer, "%s, which widens its privileges.", what).endingPin()
	}
	return found(Privilege, pointer, "%s, which narrows its privileges.", what)
}

func compareHints(before, after object) (changes []Change) {
	for _, h := range allHints {
		pointer := below("/annotations", h.name)
		switch isWide := h.isWide(after); {
		case isWide == h.isWide(before), h.isAboutWrites() && isReadOnly(after):
		case h.name == "idempotentHint" && isReadOnly(before): // the end of read-only says it
		case isWide:
			changes = append(changes, privilege(true, pointer, "The tool "+h.widens))
		default:
			changes = append(changes, privilege(false, pointer, "The tool "+h.narrows))
		}
	}
	return changes
}

// viewOf returns _meta.ui with its defaults.
func viewOf(tool object) object {
	meta := asObject(tool["_meta"])
	view := object{"visibility": []any{"model", "app"}}
	if uri, hasOlderKey := meta["ui/resourceUri"]; hasOlderKey {
		view["resourceUri"] = uri
	}
	maps.Copy(view, asObject(meta["ui"]))
	return view
}

func compareViews(before, after object) (changes []Change) {
	earlier, later := viewOf(before), viewOf(after)
	for _, key := range keysOf(earlier, later) {
		what := "The tool's _meta.ui has another " + safetext.Quote(key)
		changes = append(changes, compareGrants(earlier[key], later[key], below("/_meta/ui", key), what)...)
	}
	return changes
}

// compareGrants returns one change if the two differ.
func compareGrants(before, after any, pointer, what string) []Change {
	widens, narrows := !isWithin(after, before), !isWithin(before, after)
	if !widens && !narrows {
		return nil
	}
	return []Change{privilege(widens, pointer, what)}
}

// isWithin reports whether one grant, such as a list of domains, has nothing that another lacks.
func isWithin(grant, other any) bool {
	switch grant := grant.(type) {
	case nil:
		return true
	case []any:
		return len(indexesNotIn(grant, asList(other))) == 0
	case object:
		for key, member := range grant {
			if !isWithin(member, asObject(other)[key]) {
				return false
			}
		}
		return asObject(other) != nil
	}
	return form(grant) == form(other)
}

// compareHeaders ends a pin for any difference, since callers send the headers of the definition that they were given.
func compareHeaders(before, after []byte) (changes []Change) {
	earlier, later := headersOf(before), headersOf(after)
	report := func(all, others []rule.Header, format string) {
		for _, h := range all {
			isKept := slices.ContainsFunc(others, func(other rule.Header) bool {
				return h.Name == other.Name && h.Type == other.Type && slices.Equal(h.Path, other.Path)
			})
			if !isKept {
				name := safetext.Quote("Mcp-Param-" + h.Name)
				changes = append(changes, found(Privilege, h.Pointer(), format, subject(h.Pointer()), name).endingPin())
			}
		}
	}
	report(later, earlier, "%s is now sent in the header %s, which widens what gateways see.")
	report(earlier, later, "%s is no longer sent as before in the header %s, on which a gateway may rely.")
	return changes
}

func headersOf(definition []byte) []rule.Header {
	if !bytes.Contains(definition, []byte("x-mcp-header")) {
		return nil
	}
	inspected, _ := rule.Inspect(definition, nil)
	return inspected.Headers
}

func compareTaskSupport(before, after object) []Change {
	const pointer = "/execution/taskSupport"
	earlier, later := asObject(before["execution"])["taskSupport"], asObject(after["execution"])["taskSupport"]
	switch {
	case later == "required" && earlier != "required":
		return []Change{found(Breaking, pointer, "The tool must now be called as a task.").endingPin()}
	case (earlier == "required" || earlier == "optional") && later != "required" && later != "optional":
		refusal := found(Breaking, pointer, "The tool can no longer be called as a task.")
		refusal.EndsPin = earlier == "required"
		return []Change{refusal}
	}
	return nil
}
