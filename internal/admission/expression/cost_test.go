package expression

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

// doubled binds v to start, applies step to it that many times, and ends with result.
func doubled(start, step string, times int, result string) string {
	return "cel.bind(v, " + start + ", " + strings.Repeat("cel.bind(v, "+step+", ", times) + result +
		strings.Repeat(")", times+1)
}

func TestNothingMultipliesMemoryWithinTheCostLimit(t *testing.T) {
	var keys, numbers []string
	for i := range 2000 {
		keys = append(keys, fmt.Sprintf(`"k%d":1`, i))
		numbers = append(numbers, "1")
	}
	definition := fmt.Sprintf(`{"name":"a","title":%q,"description":%q,"_meta":{"text":%[2]q,"map":{%s},"list":[%s]}}`,
		strings.Repeat("a{1000}", 500), strings.Repeat("x", 50_000),
		strings.Join(keys, ","), strings.Join(numbers, ","))
	const text, list = "tool._meta.text", "tool._meta.list"
	for name, source := range map[string]string{
		"format":           doubled("tool.description", `"%s%s".format([v, v])`, 11, "v != ''"),
		"+ on any type":    doubled(text, "dyn(v + v)", 11, "v != ''"),
		"+ on lists":       doubled(list, "v + v", 10, "size(v) > 0"),
		"nested lists":     doubled(text, "[v, v]", 11, "tool._meta[dyn(v)] == 1"),
		"nested maps":      doubled(text, "{1: v, 2: v}", 11, "size(v) > 0"),
		"nested optionals": doubled(text, "[optional.of(v), optional.of(v)]", 11, "size(v) > 0"),
		"map":              "size(" + list + ".map(n, tool._meta)) > 0",
		"transformMap":     "size(" + list + ".transformMap(i, n, tool._meta)) > 0",
		"bytes":            list + ".map(n, size(bytes(" + text + "))) != []",
		"string":           "cel.bind(b, dyn(bytes(" + text + ")), " + list + ".all(n, string(b) != ''))",
		"merged maps":      list + ".all(n, size([1].transformMapEntry(i, v, tool._meta.map)) > 0)",
		"unwrap":           "cel.bind(o, " + list + ".map(n, optional.of(n)), o.all(n, size(o.unwrapOpt()) > 0))",
		"split":            doubled("tool.description", "v + v", 4, "size(v.split('')) > 0"),
		"quote":            doubled(text+" + '\"'", "strings.quote(v)", 26, "v != ''"),
		"a tool's pattern": "!tool.name.matches(tool.title)",
		"a global matches": "!matches(tool.name, tool.title)",
		"a fixed pattern":  "!tool.name.matches('" + strings.Repeat("a{1000}", 100) + "')",
	} {
		program, err := Compile(source, wire.Tool)
		if err != nil {
			if !errors.Is(err, errMultipliesText) && !errors.Is(err, errPatternTooLarge) {
				t.Errorf("%s: %v", name, err)
			}
			continue
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err = program.Evaluate(NewInput([]byte(definition), Backend{}))
		runtime.ReadMemStats(&after)
		if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; err == nil || allocated > 48 {
			t.Errorf("%s: it took %d MiB, and gave %.100v", name, allocated, err)
		}
	}
}

func TestOrdinaryUsesOfChargedOperationsWork(t *testing.T) {
	for _, source := range []string{
		`!tool.name.matches("^" + backend.namespace + "_[a-z]{1,64}$")`,
		`tool.name.matches("^[\\pL_]{1,128}$")`,
		`(tool.inputSchema.required + ["since"]).all(name, name in tool.inputSchema.properties)`,
		`"search_orders" in [tool.name, tool.title] && {tool.name: 1}[tool.name] == 1`,
		`[?tool.?title, ?tool.annotations.?title] == ["Search orders"]`,
		`tool.inputSchema.properties.filter(k, k.startsWith("c")).map(k, k + "!").size() == 2`,
		`tool.inputSchema.properties.transformMap(k, p, p.type).limit == "integer"`,
		`tool.inputSchema.type + tool.inputSchema.type == "objectobject"`,
	} {
		if err := evaluate(t, source, usualTool); err != nil {
			t.Errorf("%s: %v", source, err)
		}
	}
}
