package rule

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// BenchmarkInspect gives its figures for one tool.
func BenchmarkInspect(b *testing.B) {
	secrets := safetext.Secrets{"a-token-that-no-tool-echoes"}.ForDefinitions()
	b.Run("generated", func(b *testing.B) { inspectInTurn(b, generatedTools(500), nil) })
	b.Run("real", func(b *testing.B) { inspectInTurn(b, realTools(b), nil) })
	b.Run("real with a credential", func(b *testing.B) { inspectInTurn(b, realTools(b), secrets) })
}

func inspectInTurn(b *testing.B, tools []json.RawMessage, secrets *safetext.Redactor) {
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		Inspect(tools[i%len(tools)], secrets)
	}
}

// generatedTools returns tools like those of the fleet in test/bench.
func generatedTools(count int) []json.RawMessage {
	words := strings.Fields("the a of to order customer list returns filter page value when which must may given")
	random := rand.New(rand.NewPCG(1, 0))
	prose := func(length int) string {
		sentence := make([]string, length/2+random.IntN(length))
		for i := range sentence {
			sentence[i] = words[random.IntN(len(words))]
		}
		return strings.Join(sentence, " ")
	}
	shapes := []string{
		`"type":"string"`,
		`"type":"string","enum":["open","closed","all"]`,
		`"type":"integer","minimum":1,"maximum":100`,
		`"type":"boolean"`,
		`"type":"array","items":{"type":"object","required":["id"],` +
			`"properties":{"id":{"type":"string","pattern":"^[a-z0-9-]+$"}}}`,
	}
	const layout = `{"name":"tool_%d","description":%q,"annotations":{"title":%q,"readOnlyHint":true},` +
		`"inputSchema":{"type":"object","properties":{%s},"required":["argument_0"]}}`
	tools := make([]json.RawMessage, count)
	for i := range tools {
		properties := make([]string, 3+random.IntN(5))
		for j := range properties {
			shape := shapes[random.IntN(len(shapes))]
			properties[j] = fmt.Sprintf(`"argument_%d":{%s,"description":%q}`, j, shape, prose(10))
		}
		tools[i] = fmt.Appendf(nil, layout, i, prose(42), prose(4), strings.Join(properties, ","))
	}
	return tools
}

func realTools(b *testing.B) []json.RawMessage {
	dir := os.Getenv("MCPADMIT_REAL_CATALOGS")
	if dir == "" {
		b.Skip("MCPADMIT_REAL_CATALOGS names no folder of real tools/list results")
	}
	files, _ := filepath.Glob(filepath.Join(dir, "*.json"))
	var tools []json.RawMessage
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err != nil {
			b.Fatal(err)
		}
		var result struct{ Tools []json.RawMessage }
		if err := json.Unmarshal(content, &result); err != nil {
			b.Fatalf("%s: %v", file, err)
		}
		tools = append(tools, result.Tools...)
	}
	if len(tools) == 0 {
		b.Fatalf("%s holds no tools", dir)
	}
	return tools
}
