package rule

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

func TestTheRulesOnContent(t *testing.T) {
	const secret = "sk-0123456789abcdefghij"
	view := func(html string) string {
		return `{"uri":"ui://a","contents":[{"uri":"ui://a","text":"` + html + `"}]}`
	}
	for _, c := range []struct {
		kind         *wire.Kind
		listed, want string
	}{
		{wire.Instructions, `"` + strings.Repeat("語", 70_000) + `"`, "server/instructions"},
		{wire.Instructions, `"` + strings.Repeat("x", 512<<10) + `"`, "server/instructions ContentTooLarge"},
		{wire.Instructions, `"Hi\udb40\udc41"`, "server/instructions HiddenCharacters"},
		{wire.Instructions, `"Use ` + secret + `"`, "server/instructions CredentialEchoed"},
		{wire.Instructions, `["a"]`, "server/instructions MalformedContent"},
		{wire.Prompt, `{"name":"a","description":null,"arguments":null}`, "prompt/a"},
		{wire.Prompt, `{"name":"a","arguments":[{"name":"\u202e"}]}`, "prompt/a HiddenCharacters"},
		{wire.Prompt, `{"name":"a","name":"b"}`, "prompt/b MalformedContent"},
		{wire.Prompt, `{"name":"a","Name":"b"}`, "prompt/a MalformedContent"},
		{wire.Prompt, `{"name":"a","x":NaN}`, "prompt/a MalformedContent"},
		{wire.Prompt, `7`, "prompt/ MalformedContent"},
		{wire.Template, `{"uriTemplate":"a://{b}","name":"c"}`, "template/a://{b}"},
		{wire.View, view(strings.Repeat(`\u001b`, 1<<20)), "view/ui://a"},
		{wire.View, view(secret), "view/ui://a CredentialEchoed"},
		{wire.Skill, `{"uri":"skill://a/SKILL.md","resources":"dynamic"}`, "skill/skill://a/SKILL.md UnverifiableSkill"},
		{wire.Skill, `{"uri":"s:a","resources":[{"uri":"s:a","digest":"md5:0"}]}`, "skill/s:a UnverifiableSkill"},
	} {
		item, definition := InspectContent(c.kind.Define([]byte(c.listed)), safetext.Secrets{secret}.ForDefinitions())
		got := item.Label()
		for _, finding := range item.Findings {
			got += " " + finding.Rule
		}
		if got != c.want || strings.Contains(fmt.Sprint(item, string(definition)), secret) {
			t.Errorf("%.80s: got %s, want %s", c.listed, got, c.want)
		}
		if again := Reinspect(
			definition,
		); definition != nil &&
			(again.Digest != item.Digest || again.Name != item.Name) {
			t.Errorf("%.80s is another item once it has been stored", c.listed)
		}
	}
}

func TestAToolCannotPassForContent(t *testing.T) {
	long := ContentName("template/a://" + strings.Repeat("x", 300))
	names := []string{
		"get", "prompt/a", "tool/prompt/a", "server/instructions", "server/other", ContentName("prompt/a"),
		ContentName("server/instructions"), long + "1", long + "2",
	}
	labels := map[string]bool{}
	for _, name := range names {
		item := ItemNamed(name)
		stored, _ := item.MarshalText()
		var read Item
		_ = read.UnmarshalText(stored)
		isShort := len(name) < 256
		if labels[item.Label] || read != item || item.IsContent() != IsContent(name) || len(item.Label) > 256 ||
			isShort && (ParseName(item.Label) != name || string(stored) != name) {
			t.Errorf("%q has the label %q, and is stored as %q", name, item.Label, stored)
		}
		labels[item.Label] = true
	}
	for _, rest := range []string{`"inputSchema":{"type":"object"}}`, `"x":NaN}`} {
		tool, _ := Inspect([]byte(`{"name":"`+ContentName("prompt/a")+`",`+rest), nil)
		if tool.IsContent() || !tool.Has(MalformedTool) {
			t.Errorf("got %+v", tool)
		}
	}
}
