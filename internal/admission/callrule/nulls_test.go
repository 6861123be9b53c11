package callrule

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

func TestANullMustAlsoPassAsAnAbsentArgument(t *testing.T) {
	const mayBeAbsent = "a server could take a null for an absent argument"
	const dryInProduction = `arguments.?env.orValue("prod") != "prod" || arguments.?dry_run.orValue(true) == true`
	for _, c := range []struct{ source, arguments, want string }{
		{`arguments.?mode.orValue("write") != "write"`, `{"mode":null}`, mayBeAbsent},
		{`arguments.?mode.orValue("write") != "write"`, `{"mode":"read","other":null}`, passes},
		{`has(arguments.limit)`, `{"limit":null}`, mayBeAbsent},
		{`arguments.id != "secret"`, `{"id":null}`, mayBeAbsent},
		{`size(arguments.filter) > 0`, `{"filter":{"id":null}}`, mayBeAbsent},
		{`arguments.rows.all(row, "id" in row)`, `{"rows":[{"id":1},{"id":null}]}`, mayBeAbsent},
		{`arguments.rows.all(row, "id" in row)`, `{"rows":[{"id":1,"note":null}]}`, passes},
		{dryInProduction, `{"env":null,"dry_run":null}`, mayBeAbsent},
		{dryInProduction, `{"env":"test","dry_run":null}`, passes},
		// These pass with both nulls, and with neither.
		{`has(arguments.a.id) || !has(arguments.b.id)`, `{"a":{"id":null},"b":{"id":null}}`, mayBeAbsent},
		{`size(arguments) != 1`, `{"a":null,"b":null}`, mayBeAbsent},
		// Only a reading without the first null reaches the second.
		{`has(arguments.a) || has(arguments.b.c)`, `{"a":null,"b":{"c":null}}`, mayBeAbsent},
	} {
		if got := judge(t, c.source, "", c.arguments); !strings.Contains(got, c.want) {
			t.Errorf("%s on %s: got %q, want %q", c.source, c.arguments, got, c.want)
		}
	}
}

func TestAModelIsToldToLeaveOutANull(t *testing.T) {
	const source = `arguments.?limit.orValue(10) <= 100 && isUnder(arguments.path, "/data")`
	rules := For([]catalog.CallRule{{Name: "r", Expression: source}}, "t", nil)
	for arguments, isTold := range map[string]bool{
		`{"limit":null,"path":"/data"}`: true, `{"limit":null,"path":"/etc"}`: false, `{"path":null}`: false,
	} {
		got := rules.Judge([]byte(arguments), nil)[0].Explanation()
		if strings.Contains(got, "leave it out") != isTold {
			t.Errorf("%s: %s", arguments, got)
		}
	}
}

func TestManyNulls(t *testing.T) {
	repeat := func(count int, format, separator string) string {
		parts := make([]string, count)
		for i := range parts {
			parts[i] = strings.ReplaceAll(format, "#", fmt.Sprint(i))
		}
		return strings.Join(parts, separator)
	}
	nulls := func(count int) string { return `{"id":1,` + repeat(count, `"k#":null`, ",") + "}" }
	rows := func(count, each int) string { return `{"rows":[` + repeat(count, nulls(each), ",") + "]}" }
	const tooMany = "too many nulls"
	const keptRows = `arguments.rows.filter(row, has(row.k0))`
	largeRows := `{"rows":[` + repeat(10, `{"k0":null,"text":"`+strings.Repeat("x", 50_000)+`"}`, ",") + "]}"
	for _, c := range []struct{ source, arguments, want string }{
		{repeat(70, `arguments.?k#.orValue(null) == null`, " && "), nulls(70), passes},
		{repeat(70, `(!has(arguments.k#) || arguments.k# == null)`, " && "), nulls(70), passes},
		{`arguments.all(key, key != "force")`, nulls(5000), passes},
		{`!arguments.exists(key, value, value == true)`, nulls(5000), passes},
		{`arguments.filter(key, key.startsWith("$")) == []`, nulls(5000), passes},
		{`size(arguments) > 0 && arguments != {} && arguments != {"id":2}`, nulls(500), passes},
		{`cel.bind(a, arguments, a.id == 1)`, nulls(500), passes},
		{`arguments.rows.all(row, row == null || row.id == 1)`, rows(1000, 50), passes},
		{`size(arguments.rows.filter(row, row.id == 1)) > 0`, rows(100, 50), passes},
		{`arguments.rows.all(row, ` + repeat(3, `(!has(row.k#) || row.k# == null)`, " && ") + ")", rows(8000, 3), passes},
		{keptRows + `.all(row, row.k0 == null)`, rows(1000, 1), passes},
		{keptRows + `.all(row, row.k0 == null)`, largeRows, passes},
		{`!` + keptRows + `.map(row, row.k0).exists(mode, mode == "0777")`, rows(1000, 1), passes},
		{`arguments.rows.all(row, row.map(k, k).all(k, k != "force"))`, rows(100, 9), passes},
		{keptRows + repeat(3, `.filter(r, has(r.k#))`, "") + `.all(r, r.id == 1)`, rows(100, 3), passes},
		{keptRows + repeat(30, `.filter(r, has(r.k0))`, "") + `.all(r, r.id == 1)`, rows(1, 1), passes},
		{keptRows + `.size() <= 1000`, rows(1000, 20), passes},
		{keptRows + `.size() > 0`, rows(1000, 20), "could take a null"},
		{`cel.bind(kept, ` + keptRows + `, size(kept) < 500 && kept.all(i, row, i < 500))`, rows(400, 1), passes},
		{`!("0777" in arguments.rows.transformList(i, row, row.?k0.orValue("")))`, rows(1000, 1), passes},
		{`sets.contains([dyn(null), dyn(1)], arguments.rows.map(row, row.?k0.orValue(1)))`, rows(1000, 1), passes},
		{`arguments.rows.filter(row, size(row) > 2).size() <= 100`, rows(100, 50), passes},
		{`cel.bind(keys, arguments.map(k, k), size(keys) < 99 && !("force" in keys) && keys != [])`, nulls(70), passes},
		{`cel.bind(keys, arguments.filter(k, k != "id"), keys.all(i, k, k.startsWith("k")))`, nulls(5000), passes},
		{`arguments.map(k, arguments[k]).filter(v, v != 1).all(v, v == null)`, nulls(5000), passes},
		{`!(true in arguments.transformList(k, v, v))`, nulls(5000), passes},
		{`size(arguments.filter(k, k != "force")) == size(arguments)`, nulls(70), passes},
		{`sets.contains(["id", ` + repeat(70, `"k#"`, ",") + `], arguments.map(k, k))`, nulls(70), passes},
		{`!sets.intersects(arguments.map(k, k.upperAscii()), ["FORCE"])`, nulls(70), passes},
		{`cel.bind(o, arguments.transformMap(k, v, k != "id", v), size(o) < 99 && o.all(k, v, v == null))`, nulls(70), passes},
		{`!has(arguments.transformMapEntry(k, v, {k.upperAscii(): v}).FORCE)`, nulls(5000), passes},
		{`size([` + repeat(10, `has(arguments.k#)`, ",") + `]) > 0`, nulls(10), passes},
		{`size([` + repeat(11, `has(arguments.k#)`, ",") + `]) > 0`, nulls(11), tooMany},
		{`size(arguments) > 0`, nulls(5000), tooMany},
	} {
		if got := judge(t, c.source, "", c.arguments); !strings.Contains(got, c.want) {
			t.Errorf("%.100s on %.60s: got %q, want %q", c.source, c.arguments, got, c.want)
		}
	}
}

// generator writes rules and arguments over the same few keys.
type generator struct{ *rand.Rand }

func (g generator) pick(texts ...string) string { return texts[g.IntN(len(texts))] }

// condition takes the expressions that give objects.
func (g generator) condition(depth int, objects ...string) string {
	shapes := []string{
		`has(O.K)`, `!has(O.K)`, `"K" in O`, `O.K == null`, `O["K"] != 1`, `O.?K.orValue(1) == 1`, `O.?K == O.?K`,
		`size(O) > 1`, `size(O) != 1`, `size(O) == size(O)`, `O == O`, `O != {"K":null}`, `{"K":1} != O`, `O != null`,
		`O in [O, dyn({})]`, `"K" in O.map(k, k)`, `O.?K.optMap(v, v == null).orValue(false)`,
		`optional.ofNonZeroValue(O).hasValue()`, `O.?K.?K.hasValue()`,
		`size(L) > 1`, `size(L) == size(L)`, `size(L) <= size(O)`, `L != []`,
		`"K" in L`, `sets.contains(L, L)`, `sets.intersects(L, L)`, `sets.equivalent(L, L)`, `size(L + L) != 2`,
		`L.all(i, k, i == 0)`, `L.exists(i, k, k == "K")`, `L[?1].hasValue()`, `["K"] == L`, `L == ["K"]`,
	}
	if depth > 0 {
		shapes = []string{
			`(C || C)`,
			`(C || C)`,
			`(C || C)`,
			`(C && C)`,
			`!(C)`,
			`(C ? C : C)`,
			`((C) == (C))`,
			`arguments.rows.all(row, R)`,
			`arguments.rows.exists(row, R)`,
			`arguments.rows.exists_one(row, R)`,
			`arguments.rows.filter(row, R).all(row, R)`,
			`cel.bind(row, O, R)`,
			`cel.bind(isSo, C, (isSo == true || C) && (isSo == false || C))`,
			`O.all(k, k == "K" || C)`,
			`O.exists(k, k == "K" && C)`,
			`O.all(k, v, v != null || C)`,
			`size(O.filter(k, k == "K" || C)) < 2`,
			`O.exists_one(k, k != "K" && C)`,
			`arguments.rows.map(row, row.K).exists(v, v == 1 || C)`,
			`arguments.rows.all(i, row, i == 0 || R)`,
			`arguments.rows.map(row, R, row).filter(row, R).exists(other, C)`,
			`O.map(k, k).all(k, k == "K" || C)`,
			`cel.bind(l, L, size(l) == 1 || "K" in l || C)`,
			`cel.bind(l, ["z"] + L, size(l) == 1 || size(l) == 3 || C)`,
			`size(O.map(k, dyn(C))) != 1`,
			`L.exists_one(k, C)`,
			`size(O.transformMap(k, v, C, v)) != 1`,
			`cel.bind(row, dyn(O.transformMap(k, v, v)), R)`,
			`size(L.transformMap(i, k, k)) != 1`,
			`cel.bind(row, dyn(O.transformMapEntry(k, v, k == "K", {"K": v})), R)`,
			`cel.bind(row, dyn(O.transformMapEntry(k, v, {k: v, k + k: v})), R)`,
			`cel.bind(row, dyn(O.transformMapEntry(k, v, k == "K", O)), R)`,
			`size(L.transformMapEntry(i, k, {k: 1})) != 1`,
		}
	}
	var text strings.Builder
	for _, character := range g.pick(shapes...) {
		switch character {
		case 'O':
			text.WriteString(g.pick(objects...))
		case 'K':
			text.WriteString(g.pick("a", "b"))
		case 'L':
			list := g.pick(
				`O.map(k, k)`,
				`O.filter(k, k != "a")`,
				`O.transformList(k, v, v == null, "a")`,
				`O.filter(k, O[k] != 1).map(k, k)`,
				`O.filter(k, has(O.a))`,
				`arguments.rows.map(r, has(r.a), "a")`,
				`["a"]`,
			)
			text.WriteString(strings.ReplaceAll(list, "O", g.pick(objects...)))
		case 'C':
			text.WriteString(g.condition(g.IntN(depth), objects...))
		case 'R':
			text.WriteString(g.condition(g.IntN(depth), "row", "row", g.pick(objects...)))
		default:
			text.WriteRune(character)
		}
	}
	return text.String()
}

// readings returns random arguments, and then each form of them without the nulls of some fields.
// fields has the number of the field for each of the six members.
func (g generator) readings(fields []int) (texts []string) {
	values := make([]string, len(fields))
	for i := range values {
		values[i] = g.pick("null", "null", "1")
	}
	for absent := range 1 << (slices.Max(fields) + 1) {
		text := `{"o":{#,#},"rows":[{#,#},{#,#}]}`
		for i, value := range values {
			member := fmt.Sprintf(`"%c":%s`, 'a'+i%2, value)
			if value == "null" && absent>>fields[i]&1 == 1 {
				member = ""
			}
			text = strings.Replace(text, "#", member, 1)
		}
		text = strings.ReplaceAll(strings.ReplaceAll(text, "{,", "{"), ",}", "}")
		if !slices.Contains(texts, text) {
			texts = append(texts, text)
		}
	}
	return texts
}

func TestACallPassesJustIfEachOfItsReadingsDoes(t *testing.T) {
	const tuple = `{"inputSchema":{"properties":{"rows":{"prefixItems":[{},{}]}}}}`
	for definition, fields := range map[string][]int{tuple: {0, 1, 2, 3, 4, 5}, "": {0, 1, 2, 3, 2, 3}} {
		g := generator{rand.New(rand.NewPCG(1, 2))}
		outcomes := map[string]int{}
		for range 1500 {
			source := g.condition(3, "arguments.o", "arguments.rows[0]", "arguments.rows[1]")
			rules, readings := For([]catalog.CallRule{{Expression: source}}, "t", nil), g.readings(fields)
			got, want := judge(t, source, definition, readings[0]), true
			for _, reading := range readings {
				asSent := call{arguments: value{text: []byte(reading), at: rules.schema()}}
				want = want && rules.rules[0].evaluate(&asSent) == nil
			}
			if (got == passes) != want {
				t.Fatalf("%s on %s, with the fields %v: %s", source, readings[0], fields, got)
			}
			outcomes[got]++
		}
		if outcomes[passes] < 200 || outcomes[string(errNullAsAbsent)] < 200 {
			t.Errorf("the cases are too one-sided: %v", outcomes)
		}
	}
}

func TestTheBranchesOfAUnionMayReadTheirNullsDifferently(t *testing.T) {
	const union = `{"inputSchema":{"properties":{"rows":{"items":{"oneOf":[
		{"properties":{"kind":{"const":"a"},"size":{"enum":[1,2]},"o":{}}},{"properties":{"kind":{"const":"b"},"o":{}}}]}}}}}`
	const source = `has(arguments.rows[0].o.id) == has(arguments.rows[1].o.id)`
	for second, want := range map[string]string{
		`"size":2,"kind":"a"`: passes, `"size":1,"kind":"b"`: string(errNullAsAbsent), `"kind":"a"`: string(errNullAsAbsent),
	} {
		arguments := `{"rows":[{"kind":"a","size":1,"o":{"id":null}},{` + second + `,"o":{"id":null}}]}`
		if got := judge(t, source, union, arguments); got != want {
			t.Errorf("%s: got %q, want %q", second, got, want)
		}
	}
}
