package expression

import (
	"fmt"
	"testing"
)

func TestComparedNames(t *testing.T) {
	// Each has the compared arguments, and then the compared members.
	for source, want := range map[string]string{
		`arguments.t == "a"`:                                          "[t] [t]",
		`arguments.?t.orValue("").lowerAscii() in ["a"]`:              "[t] [t]",
		`cel.bind(a, arguments, cel.bind(t, a.t, t.startsWith("a")))`: "[t] [t]",
		`arguments.?t.optMap(t, t != "a").orValue(false)`:             "[t] [t]",
		`["a"].exists(name, name == arguments["t"])`:                  "[t] [t]",
		`arguments.t == headers["x-tool"]`:                            "[t] [t]",
		`arguments.calls.all(c, c.t == "a")`:                          "[] [t]",
		`sets.contains(["a"], arguments.calls.map(c, c.t))`:           "[] [t]",
		`!("a" in arguments.calls.map(c, c.t))`:                       "[] [t]",
		`cel.bind(arguments, arguments.o, arguments.t == "a")`:        "[] [t]",

		`arguments.?t.hasValue() && has(arguments.t) && "t" in arguments`:              "[] []",
		`arguments.t != null && arguments.t != "" && arguments.?t.orValue("a") != ""`:  "[] []",
		`size(arguments.t) < 64 && type(arguments.t) == string && headers["t"] == "a"`: "[] []",
	} {
		p, err := CompileCall(source)
		if err != nil {
			t.Fatalf("%s: %v", source, err)
		}
		if got := fmt.Sprint(p.ComparedArguments, p.ComparedMembers); got != want {
			t.Errorf("%s: got %s, want %s", source, got, want)
		}
	}
}

func TestSoughtKeys(t *testing.T) {
	for source, want := range map[string]string{
		`arguments.all(k, v, !(k in ["a", "b"]) && v != "c")`:             "map[:[a b]]",
		`cel.bind(keys, arguments.o.map(k, k), !("a" in keys))`:           "map[:[o] o:[a]]",
		`arguments.rows.all(row, row.all(k, k != "a") && row.b == "c")`:   "map[:[rows] rows:[a b]]",
		`arguments.all(k, v, v.all(inner, inner != "a"))`:                 "map[:[a] *:[a]]",
		`arguments.o.all(k, !k.startsWith("a") && arguments.o[k] != "b")`: "map[:[o]]",
		`cel.bind(c, {"bad": ["a"]}, arguments.all(k, !(k in c.bad)))`:    "map[:[a bad]]",
	} {
		p, err := CompileCall(source)
		if err != nil {
			t.Fatalf("%s: %v", source, err)
		}
		if got := fmt.Sprint(p.SoughtKeys); got != want {
			t.Errorf("%s: got %s, want %s", source, got, want)
		}
	}
}
