package callrule

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/internal/admission/expression"
	"github.com/mcpadmit/mcpadmit/internal/mcp/wire"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
)

const definition = `{"name":"t","inputSchema":{"type":"object","properties":{
	"path":{"type":"string"}, "url":{"type":"string"}, "force":{"type":"boolean"}, "limit":{"type":"integer"},
	"-n":{"type":"boolean"}, "-N":{"type":"boolean"}, "anything":{}, "filter":{"type":"object"},
	"command":{"anyOf":[{"type":"string"},{"type":"array"}]}, "mode":{"enum":[1,2]},
	"ratio":{"type":"number"},
	"folder":{"anyOf":[{"type":"string"},{"type":"null"}],"default":null},
	"options":{"anyOf":[{"properties":{"force":{"type":"boolean"}}},{"additionalProperties":{"type":"string"}}]},
	"pipeline":{"type":"array","items":{"type":"object"}}, "tree":{"$ref":"#/$defs/node"}},
	"$defs":{"node":{"type":"object","properties":{"owner":{"type":"string"},"children":{"items":{"$ref":"#/$defs/node"}}}}}}}`

// The outcomes that have no cause to look for.
const passes, isFalse = "passes", "is false"

func judge(t testing.TB, source, definition, arguments string) string {
	t.Helper()
	if _, err := expression.CompileCall(source); err != nil {
		t.Fatal(err)
	}
	header := map[string][]string{
		"X-Tenant": {"north"}, "X-Twice": {"north", "south"}, "Authorization": {"Bearer a"}, "Cookie": {"a=b"},
	}
	rules := For([]catalog.CallRule{{Name: "r", Expression: source}}, "t", []byte(definition))
	switch failures := rules.Judge([]byte(arguments), header); {
	case len(failures) == 0:
		return passes
	case failures[0].Cause == "":
		return isFalse
	default:
		return failures[0].Cause
	}
}

func TestArguments(t *testing.T) {
	const missing, otherType, inString = "is missing", "does not have the type", "JSON inside a string"
	for source, cases := range map[string]map[string]string{
		`!arguments.pipeline.exists(stage, "$out" in stage)`: {
			`{"pipeline":[{"$match":{"Path":1,"_id":1,"id":2}}]}`: passes,
			`{"pipeline":[{},{"\u0024out":"a"}]}`:                 isFalse,
			`{"pipeline":[{"$OUT":"a"}]}`:                         "only in case",
			`{"pipeline":"[{\"$out\":\"a\"}]"}`:                   otherType,
			`{"pipeline":["{\"$out\":\"a\"}"]}`:                   otherType,
			`{"pipeline":[],"Pipeline":[{"$out":"a"}]}`:           `could take the key "Pipeline" for "pipeline"`,
			`{"pipeline":[],"pipeline\u0000":[]}`:                 "could take the key",
			`{"pipeline":[{"a":{"k":1,"\u212a":2}}]}`:             "two keys that differ",
			`{"pipeline":[],"-n":true,"-N":true}`:                 passes,
			`{"pipeline":[],"force":"not read"}`:                  passes,
			`{"pipeline":[],"tree":{"children":[{"Owner":""}]}}`:  `"Owner" for "owner"`,
			`{}`: missing, `null`: missing, ``: missing,
			`{"pipeline":[` + strings.Repeat(`{},`, 200_000) + `{}]}`:                         "too large",
			`{"pipeline":[],"a":[` + strings.Repeat(`{},`, 200_000) + `{}]}`:                  passes,
			`{"pipeline":[],"a":` + strings.Repeat("[", 100) + strings.Repeat("]", 100) + `}`: "100 levels",
		},
		`arguments.?force.orValue(false) != true || true`: {`{"force":"true"}`: otherType},
		`arguments.?force.orValue(false) != true`: {
			`{}`: passes, `{"force":null}`: passes, `{"force":true}`: isFalse, `{"force":1}`: otherType,
		},
		`arguments.limit != 7 && arguments.?mode.orValue(1) != 2`: {
			`{"limit":8.5}`: passes, `{"limit":70e-1}`: isFalse, `{"limit":"7"}`: otherType,
			`{"limit":9007199254740993}`: "2^53", `{"limit":1e999}`: "2^53", `{"limit":1,"mode":"2"}`: otherType,
		},
		`!has(arguments.anything) || arguments.anything == null || arguments.anything == false`: {
			`{}`: passes, `{"anything":false}`: passes, `{"anything":null}`: passes,
			`{"anything":"yes"}`: isFalse, `{"anything":1}`: isFalse,
		},
		`!has(arguments.folder) || arguments.folder == null || isUnder(arguments.folder, "/data")`: {
			`{}`: passes, `{"folder":null}`: passes, `{"folder":"/data/a"}`: passes, `{"folder":"/etc"}`: isFalse,
		},
		`arguments.?force.orValue(null) in [null, false]`: {
			`{}`: passes, `{"force":null}`: passes, `{"force":false}`: passes, `{"force":true}`: isFalse,
		},
		`!arguments.?anything.?a.b[?"c"].hasValue() && (!has(arguments.anything) || !has(arguments.anything.d))`: {
			`{}`: passes, `{"anything":null}`: passes, `{"anything":{"a":null}}`: passes,
			`{"anything":{"a":{"b":null}}}`: passes, `{"anything":{"a":{"b":{"c":1}}}}`: isFalse,
			`{"anything":{"d":1}}`: isFalse, `{"anything":{"a":"{\"b\":1}"}}`: missing, `{"anything":7}`: missing,
		},
		`!has(arguments.?filter.orValue({}).force)`: {`{"filter":null}`: passes, `{"filter":{"force":1}}`: isFalse},
		`!has(arguments.folder)`:                    {`{"folder":null}`: isFalse},
		`arguments.ratio * 100.0 <= 250 && arguments.ratio != 1 && arguments.limit % 2 == 0`: {
			`{"ratio":1.5,"limit":2}`: passes, `{"ratio":2,"limit":2.0}`: passes, `{"ratio":3,"limit":2}`: isFalse,
			`{"ratio":1,"limit":2}`: isFalse,
		},
		`arguments.options.force != true`: {`{"options":{"force":"true"}}`: otherType},
		`!has(arguments.filter.dry_run)`: {
			`{"filter":{}}`: passes, `{"filter":{"dry_run":null}}`: isFalse, `{"filter":{"dryRun":1}}`: "punctuation",
		},
		`!has(arguments.anything.options.force)`: {
			`{"anything":"{\"options\":1}"}`: inString, `{"anything":{"options":"{\"force\":1}"}}`: missing,
		},
		`arguments.command != ["rm"] && arguments.path != ""`: {
			`{"command":"ls","path":"[a]"}`: passes, `{"command":["rm"],"path":"a"}`: isFalse,
			`{"command":" [\"rm\",NaN]","path":"a"}`: inString,
		},
		`arguments.path == headers["X-Tenant"] && tool == "t"`: {`{"path":"north"}`: passes, `{"path":"south"}`: isFalse},
		`arguments.path == headers["x-twice"]`:                 {`{"path":"north"}`: isFalse, `{"path":"south"}`: isFalse},
		`arguments.path == headers["x-absent"]`:                {`{"path":""}`: missing},
		`headers.all(name, name.startsWith("x-"))`:             {`{}`: passes},
		`arguments.all(key, value, value != "b")`:              {`{"a":"c"}`: passes, `{"a":"b"}`: isFalse},
	} {
		for arguments, want := range cases {
			if got := judge(t, source, definition, arguments); !strings.Contains(got, want) {
				t.Errorf("%s on %.80s: got %q, want %q", source, arguments, got, want)
			}
		}
	}
}

// A validation sees plain values, where a call rule sees those that this package decodes on demand.
func TestArgumentsActLikePlainValues(t *testing.T) {
	for _, source := range []string{
		`optional.ofNonZeroValue(#).hasValue()`, `size(#) == 2`, `# == #`, `# in [#]`, `"a" in #`, `# + # != #`,
		`type(#) == map`, `type(#) == list`, `# == ["a", "b"]`, `{"a": "b"} == #`, `#[?0].hasValue()`,
		`#.all(k, k != "a")`, `#.exists(k, v, v == "b")`, `#.exists_one(k, v, type(v) == map)`,
		`(# + []).all(k, v, v != "b")`, `"b" in #.transformList(k, v, v)`, `size(#.transformMap(k, v, v == "b", v)) == 1`,
		`#.transformMapEntry(k, v, {"a": v}).a == "b"`, `sets.contains(#, ["b"])`, `sets.equivalent(#, #)`,
	} {
		plain, err := expression.Compile(strings.ReplaceAll(source, "#", "tool._meta.v"), wire.Tool)
		if err != nil {
			t.Fatalf("%s: %v", source, err)
		}
		for _, value := range []string{`{}`, `[]`, `["a","b"]`, `["b"]`, `{"a":"b"}`, `[{"a":[]}]`, `{"a":{}}`} {
			arguments := `{"v":` + value + `}`
			_, err := plain.Evaluate(expression.NewInput([]byte(`{"_meta":`+arguments+`}`), expression.Backend{}))
			got := judge(t, strings.ReplaceAll(source, "#", "arguments.v"), "", arguments)
			if (got == passes) != (err == nil) || (got == isFalse) != errors.Is(err, expression.ErrFalse) {
				t.Errorf("%s on %s: got %q, and a validation gives %v", source, value, got, err)
			}
		}
	}
}

func TestALoopFindsAnotherSpellingOfAKey(t *testing.T) {
	const definition = `{"inputSchema":{"properties":{"dry_run":{},"path":{}}}}`
	for _, source := range []string{
		`arguments.all(key, key != "dry_run")`, `!has(arguments.transformMap(k, v, v != null, v).dry_run)`,
		`cel.bind(keys, arguments.map(k, k), !sets.intersects(keys, ["dry_run"]))`,
	} {
		for arguments, want := range map[string]string{`{"Other":1}`: passes, `{"dryRun":false}`: "punctuation"} {
			if got := judge(t, source, "", arguments); !strings.Contains(got, want) {
				t.Errorf("%s on %s, without a definition: got %q, want %q", source, arguments, got, want)
			}
		}
		for arguments, want := range map[string]string{
			`{"path":"a","other_key":1}`: passes, `{"dry_run":false}`: isFalse, `{"dryRun":false}`: `"dryRun" for "dry_run"`,
		} {
			if got := judge(t, source, definition, arguments); !strings.Contains(got, want) {
				t.Errorf("%s on %s: got %q, want %q", source, arguments, got, want)
			}
		}
	}
}

func TestACallMustAlsoPassWithTheKeysThatTheRuleSeeks(t *testing.T) {
	const otherSpelling = "punctuation"
	for source, cases := range map[string]map[string]string{
		`arguments.rows.map(r, r.transformMap(k, v, v != null, v)).all(r, !has(r.role) || r.role == "user")`: {
			`{"rows":[{"Role":"user"}]}`: passes, `{"rows":[{"Role":"admin"}]}`: otherSpelling,
		},
		`arguments.all(k, v, k != "dry_run" || v == true)`: {
			`{"dryRun":true}`: passes, `{"dryRun":false,"dry_run":true}`: otherSpelling,
		},
		`arguments.all(k, !k.startsWith("user_") && k.matches("^[A-Za-z]+$"))`:  {`{"user":1,"AZ":1}`: passes},
		`arguments.all(k, k.lowerAscii() == "accept") && arguments.Accept == 1`: {`{"Accept":1}`: passes},
		`arguments.a.all(k, k != "is_admin") && arguments.b.all(k, k in ["isAdmin"])`: {
			`{"a":{},"b":{"isAdmin":1}}`: passes, `{"a":{"isAdmin":1},"b":{}}`: otherSpelling,
		},
		`arguments.all(k, v, v.all(inner, inner != "is_admin"))`:    {`{"a":{"isAdmin":1}}`: otherSpelling},
		`arguments.all(k, k.lowerAscii() in ["content-type"])`:      {`{"Content-Type":1}`: passes},
		`arguments.all(k, arguments[k] != "admin")`:                 {`{"Admin":"bob"}`: passes},
		`arguments.all(k, k != "dryRun" || k == "dry_run")`:         {`{"DRY_RUN":1}`: otherSpelling},
		`arguments.all(k, k == "dryRun" || k != "dry_run")`:         {`{"DRY_RUN":1}`: otherSpelling},
		`arguments.a.all(k, k == "id") && arguments.b.all(k, true)`: {`{"a":{},"b":{"ID":1}}`: passes},
	} {
		for arguments, want := range cases {
			if got := judge(t, source, "", arguments); !strings.Contains(got, want) {
				t.Errorf("%s on %s: got %q, want %q", source, arguments, got, want)
			}
		}
	}
}

func TestAPythonParameterWithoutAnAnnotationTakesAnyType(t *testing.T) {
	const definition = `{"inputSchema":{"title":"fArguments","properties":{
		"limit":{"title":"limit","type":"string","default":null}, "TableName":{"title":"TableName","type":"string"},
		"tag":{"title":"Tag","type":"string"}, "Policy":{"title":"Policy","type":"string"}}}}`
	for arguments, want := range map[string]string{
		`{"limit":5}`: passes, `{"limit":false}`: passes, `{"limit":7}`: isFalse, `{"limit":"[7]"}`: "JSON inside",
		`{"TableName":"null"}`: "JSON inside", `{"tag":5}`: "does not have the type", `{"Policy":"{}"}`: passes,
	} {
		if got := judge(t, `arguments.all(k, v, v != 7)`, definition, arguments); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", arguments, got, want)
		}
	}
}

func TestSearchingAListCostsByItsLength(t *testing.T) {
	for length, want := range map[int]string{100: passes, 2000: "too large"} {
		arguments := `{"ids":[` + strings.Repeat("1,", length) + `1]}`
		got := judge(t, `arguments.ids.all(id, id in arguments.ids)`, "", arguments)
		if !strings.Contains(got, want) {
			t.Errorf("%d elements: got %q, want %q", length, got, want)
		}
	}
}

func TestAKeyInAnotherCaseIsFoundWithoutADefinition(t *testing.T) {
	for _, source := range []string{`!has(arguments.force)`, `!("force" in arguments)`, `!arguments[?"force"].hasValue()`} {
		if got := judge(t, source, "", `{"Force":true}`); !strings.Contains(got, "only in case") {
			t.Errorf("%s: %s", source, got)
		}
	}
}

func TestPaths(t *testing.T) {
	const unclear, relative = "read differently", "begin with a slash"
	for path, want := range map[string]string{
		`/data/shared`: passes, `//data//shared/./a b/..c`: passes, `/data/other/../shared/100%`: passes,
		`/data/shared/../secret`: isFalse, `/data/shared//../secret`: isFalse, `/data/shared-2`: isFalse, `/`: isFalse,
		`/data/shared/\u002e\u002e`: isFalse, `data/shared`: relative, ``: relative,
		`/data/shared/..\\secret`: unclear, `/data/shared/%2E%2e/secret`: unclear, `/data/shared/.. `: unclear,
		`/etc/passwd\u0000/../../data/shared`: unclear, `~/a`: unclear, `file:///data/shared`: unclear,
		`/data/shared/..;/secret`: unclear, `/data/shared/..\"`: unclear, `/data/shared/.\ud800./secret`: unclear,
	} {
		got := judge(t, `isUnder(arguments.path, "/data/shared/")`, definition, `{"path":"`+path+`"}`)
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
	for path, want := range map[string]string{
		`src/a`: passes, `a/../.git//config`: isFalse, `../repo/.git`: "must be relative", `/repo/.git`: "must be relative",
	} {
		got := judge(t, `!isUnder(arguments.path, ".git")`, definition, `{"path":"`+path+`"}`)
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}

func TestURLs(t *testing.T) {
	const unclear = "a plain host"
	const source = `cel.bind(u, url(arguments.url), u.getScheme() == "https" && u.getPort() == "" &&
		u.getHostname() in ["example.com", "192.0.2.1"] && isUnder(u.getPath(), "/docs"))`
	for url, want := range map[string]string{
		`https://example.com/docs`: passes, `HTTPS://Example.COM./%64ocs/ä?a=@b#c`: passes,
		`https://[::ffff:192.0.2.1]/docs`: passes, `https://example.com.other.test/docs`: isFalse,
		`https://otherexample.com/docs`: isFalse, `http://example.com/docs`: isFalse,
		`https://example.com:8443/docs`: isFalse, `https://example.com/docs/../admin`: isFalse,
		`https://other.test#@example.com/docs`: isFalse, `https://example.com`: isFalse,
		`https://example.com@other.test/docs`: unclear, `https://other.test\\@example.com/docs`: unclear,
		`https://other.test\\.example.com/docs`: unclear, `https://exam\tple.com/docs`: unclear,
		`\u0020https://example.com/docs`: unclear, `https:example.com/docs`: unclear, `//example.com/docs`: unclear,
		`https://example。com/docs`: unclear, `https://%65xample.com/docs`: unclear, `https://0xc0.0.2.1/docs`: unclear,
		`https://3221225985/docs`: unclear, `https://example.com/docs\n`: unclear,
		`https://example.com/docs?off=50%#100%`: passes, `https://example.com/docs/50%off`: "read differently",
		`https://[192.0.2.1]/docs`:              unclear,
		`https://example.com/docs/%2e%2e/admin`: "read differently", `https://example.com/a//../docs`: "read differently",
		`https://example.com/docs/ä/%2e%2e/%2e%2e/admin`: "read differently",
		`https://example.com/admin/ä%2f..%2f..%2fdocs`:   "read differently",
	} {
		if got := judge(t, source, definition, `{"url":"`+url+`"}`); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", url, got, want)
		}
	}
}

func TestCompileCall(t *testing.T) {
	for source, want := range map[string]string{
		`has(arguments.a) && arguments.?b.c.hasValue() && "d" in arguments && arguments["e"] == arguments[?"a"]`: "[a b d e]",
		`argument.path == ""`: "undeclared reference", `arguments.force`: "must be a bool",
		`headers["Authorization"] == ""`: "never see credentials", `has(headers.cookie)`: "never see credentials",
	} {
		program, err := expression.CompileCall(source)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(program.Arguments)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", source, got, want)
		}
	}
}

func TestARuleOfALaterReleaseRefusesEveryCall(t *testing.T) {
	failures := For([]catalog.CallRule{{Name: "r", Expression: "newFunction()"}}, "t", nil).Judge(nil, nil)
	if len(failures) != 1 || !strings.Contains(failures[0].Explanation(), "needs a newer guard") {
		t.Errorf("got %v", failures)
	}
}

func BenchmarkJudge(b *testing.B) {
	stages := func(count int) string { return `{"pipeline":[` + strings.Repeat(`{"$match":{"a":1}},`, count) + `{}]}` }
	const noWrites = `!arguments.pipeline.exists(stage, "$out" in stage)`
	for name, c := range map[string][2]string{
		"a path":        {`isUnder(arguments.path, "/data")`, `{"path":"/data/reports/2026/march.csv","limit":3}`},
		"5 stages":      {noWrites, stages(5)},
		"20,000 stages": {noWrites, stages(20_000)},
		"1 MB unread":   {`!has(arguments.force)`, stages(50_000)},
	} {
		rules, arguments := For([]catalog.CallRule{{Expression: c[0]}}, "t", []byte(definition)), []byte(c[1])
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if failures := rules.Judge(arguments, nil); failures != nil {
					b.Fatal(failures)
				}
			}
		})
	}
}
