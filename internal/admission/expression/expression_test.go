package expression

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
)

func evaluate(t *testing.T, source, definition string) error {
	t.Helper()
	program, err := Compile(source, wire.Tool)
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	_, err = program.Evaluate(NewInput([]byte(definition), Backend{
		Namespace: "shop", Name: "orders", URL: "https://orders.example/mcp",
	}))
	return err
}

func TestHintsHaveTheDefaultsOfTheSpecification(t *testing.T) {
	const hints = "[hints.readOnly, hints.destructive, hints.idempotent, hints.openWorld] == "
	for annotations, want := range map[string]string{
		`null`:                      "[false, true, false, true]",
		`{}`:                        "[false, true, false, true]",
		`{"ReadOnlyHint":true}`:     "[false, true, false, true]",
		`{"destructiveHint":false}`: "[false, false, false, true]",
		`{"readOnlyHint":true,"destructiveHint":true}`:  "[true, false, true, true]",
		`{"idempotentHint":true,"openWorldHint":false}`: "[false, true, true, false]",
	} {
		if err := evaluate(t, hints+want, `{"annotations":`+annotations+`}`); err != nil {
			t.Errorf("%s: %v", annotations, err)
		}
	}
}

func TestEvaluate(t *testing.T) {
	const tool = `{"name":"get_order","vendor":1,"annotations":{"title":"Get"},"inputSchema":{"type":"object",` +
		`"properties":{"id":{"type":"integer","maximum":100}}}}`
	for source, want := range map[string]string{
		`tool.name.startsWith("get_") && tool.name.matches("^[a-z_]+$")`:                      "",
		`backend.namespace + "/" + backend.name == "shop/orders" && backend.url != ""`:        "",
		`tool.inputSchema.properties.all(name, p, p.maximum <= 100 && p.maximum == 100)`:      "",
		`!has(tool.description) && tool.?description.orValue("") == ""`:                       "",
		`tool.annotations.title.lowerAscii() == "get" && !has(tool.annotations.readOnlyHint)`: "",
		`dyn(tool).vendor == 1`:      "",
		`hints.readOnly`:             "the expression is false",
		`size(tool.description) > 0`: "no such key: description",
	} {
		err := evaluate(t, source, tool)
		if (err == nil) != (want == "") || err != nil && err.Error() != want {
			t.Errorf("%s: got %v, want %q", source, err, want)
		}
	}
}

func TestCompileRefuses(t *testing.T) {
	const ten = "[0,1,2,3,4,5,6,7,8,9]"
	for source, want := range map[string]string{
		"!hints.destructve":                       "line 1, column 7: undefined field 'destructve'",
		"tool.nmae == 'a'":                        "undefined field 'nmae'",
		"tool.annotations.readonlyHint":           "undefined field",
		"hint.readOnly":                           "undeclared reference to 'hint'",
		"tool.name.replace('a', tool.name) == ''": "not available",
		"[tool.name].join(tool.name) == ''":       "not available",
		"tool.name ==":                            "Syntax error",
		"tool.name":                               "must be a bool",
		"tool.inputSchema.type":                   "must be a bool",
		"tool.name.matches('(')":                  "invalid matches argument",
		fmt.Sprintf("%[1]s.all(a, %[1]s.all(b, %[1]s.all(c, %[1]s.all(d, a+b+c+d >= 0))))",
			ten): "for an ordinary tool",
	} {
		if _, err := Compile(source, wire.Tool); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", source, err, want)
		}
	}
}

func TestCostIsBoundedForALargeTool(t *testing.T) {
	properties := make([]string, 200)
	for i := range properties {
		properties[i] = fmt.Sprintf(`"p%d":{}`, i)
	}
	const cubic = "cel.bind(p, tool.inputSchema.properties, p.all(a, p.all(b, p.all(c, a + b != c))))"
	err := evaluate(t, cubic, `{"inputSchema":{"properties":{`+strings.Join(properties, ",")+`}}}`)
	if !errors.Is(err, ErrTooCostly) {
		t.Errorf("got %v", err)
	}
}
