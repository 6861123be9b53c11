package expression

import (
	"fmt"
	"testing"
)

func TestNames(t *testing.T) {
	// Each has the compared arguments, the compared members and the sought keys.
	for source, want := range map[string]string{
		`arguments.t == "a"`:                                          "[t] [t] []",
		`arguments.?t.orValue("").lowerAscii() in ["a"]`:              "[t] [t] []",
		`cel.bind(a, arguments, cel.bind(t, a.t, t.startsWith("a")))`: "[t] [t] []",
		`arguments.?t.optMap(t, t != "a").orValue(false)`:             "[t] [t] []",
		`["a"].exists(name, name == arguments["t"])`:                  "[t] [t] []",
		`arguments.t == headers["x-tool"]`:                            "[t] [t] []",
		`arguments.calls.all(c, c.t == "a")`:                          "[] [t] []",
		`sets.contains(["a"], arguments.calls.map(c, c.t))`:           "[] [t] []",
		`!("a" in arguments.calls.map(c, c.t))`:                       "[] [t] []",
		`cel.bind(arguments, arguments.o, arguments.t == "a")`:        "[] [t] []",

		`arguments.?t.hasValue() && has(arguments.t) && "t" in arguments`:              "[] [] []",
		`arguments.t != null && arguments.t != "" && arguments.?t.orValue("a") != ""`:  "[] [] []",
		`size(arguments.t) < 64 && type(arguments.t) == string && headers["t"] == "a"`: "[] [] []",

		`arguments.all(k, v, !(k in ["a", "b"]) && v != "c")`:       "[] [] [a b]",
		`cel.bind(keys, arguments.map(k, k), !("a" in keys))`:       "[] [] [a]",
		`cel.bind(o, arguments.transformMap(k, v, v), !has(o.a))`:   "[] [] [a]",
		`arguments.all(k, size(k) < 9) && arguments.mode == "read"`: "[mode] [mode] []",
	} {
		p, err := CompileCall(source)
		if err != nil {
			t.Fatalf("%s: %v", source, err)
		}
		if got := fmt.Sprint(p.ComparedArguments, p.ComparedMembers, p.SoughtKeys); got != want {
			t.Errorf("%s: got %s, want %s", source, got, want)
		}
	}
}
