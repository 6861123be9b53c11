package change

import (
	"strings"
	"testing"
)

func TestChangesOfContent(t *testing.T) {
	prompt := func(arguments string) string { return `{"prompt":{"arguments":[` + arguments + `],"name":"a"}}` }
	view := func(digest, ui string) string {
		return `{"view":{"contents":[{"_meta":{"ui":{` + ui + `}},"text":{"bytes":9,"digest":"` + digest + `"},"uri":"ui://a"}],"uri":"ui://a"}}`
	}
	skill := func(tools, digest string) string {
		return `{"skill":{"frontmatter":{"allowed-tools":"` + tools + `"},"resources":[{"digest":"` + digest + `","uri":"s:a/x.py"}]}}`
	}
	const city, csp = `{"name":"city"}`, `"csp":{"connectDomains":["https://a"]}`
	for _, c := range []struct {
		before, after, classes, message string
		endsPin                         bool
	}{
		{`{"instructions":"Old."}`, `{"instructions":"New."}`, "Text", "has changed", false},
		{prompt(city), prompt(`{"name":"zip"},` + city), "Text", "is new", false},
		{prompt(city + `,{"name":"zip"}`), prompt(`{"name":"zip"},` + city), "Compatible", "order", false},
		{prompt(city), prompt(`{"name":"city","required":true}`), "Breaking, Text", `"city" is newly required`, true},
		{prompt(city), prompt(`{"name":"town"}`), "Breaking, Text", `"city" is gone`, true},
		{view("a", csp), view("b", csp), "Unknown, Compatible", "The HTML has changed, from 9 bytes to 9", true},
		{view("a", csp), view("b", csp), "Unknown, Compatible", `Its CSP allows connectDomains ["https://a"]`, true},
		{view("a", ""), view("a", csp), "Privilege, Text, Compatible", "widens", true},
		{view("a", csp), view("a", ""), "Privilege, Text, Compatible", "narrows", true},
		{view("a", ""), view("a", `"csp":{"connectDomains":[]}`), "Text, Compatible", "The HTML is the same", true},
		{view("a", ""), view("a", `"permissions":{"camera":{}}`), "Privilege, Text, Compatible", "permissions are: camera", true},
		{skill("Read", "a"), skill("Read", "b"), "Unknown", `The file "s:a/x.py" has changed`, true},
		{skill("Read", "a"), skill("Read", `a","uri":"s:a/y"},{"digest":"a`), "Unknown, Text", `"s:a/y" is new`, true},
		{skill("Read", "a"), skill("Read Bash", "a"), "Privilege, Text", "widens", true},
	} {
		changes := Compare([]byte(c.before), []byte(c.after))
		var messages string
		for _, found := range changes {
			messages += found.Message + " "
		}
		endsPin := FirstThatEndsPin(changes) != nil
		if NameClasses(changes) != c.classes || !strings.Contains(messages, c.message) || endsPin != c.endsPin {
			t.Errorf("%s: got %s, ending the pin: %t. %s", c.after, NameClasses(changes), endsPin, messages)
		}
	}
}
