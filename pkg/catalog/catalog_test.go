package catalog_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/pkg/catalog"
	"github.com/mcpadmit/mcpadmit/test/kubelet"
)

func definition(name string) string {
	return `{"inputSchema":{"maximum":9007199254740993,"type":"object"},"name":"` + name + `"}`
}

// data is a catalog that admits one tool, with a string, an integer and a nested boolean header.
func data(name string) map[string]string { return dataWith(name, "") }

// dataWith takes more members for the tool's entry, each followed by a comma.
func dataWith(name, members string) map[string]string {
	digest, _ := catalog.Digest([]byte(definition(name)))
	return sealed(map[string]string{
		"catalog.json": fmt.Sprintf(
			`{"format":1,"future":true,"definitions":"tools.json","tools":[{%s"name":%q,"digest":%q,"headers":[`+
				`{"name":"S","path":["s"],"type":"string"},{"name":"n","path":["n"],"type":"integer"},{"name":"B",`+
				`"path":["in","b"],"type":"boolean"}]}]}`, members, name, digest),
		"tools.json":  `{"tools":[` + definition(name) + `]}`,
		"future.json": "{}",
	})
}

var ownDigest = regexp.MustCompile(`^\{("digest":"[^"]*",)?`)

// sealed gives a catalog its own digest, as the operator does.
func sealed(data map[string]string) map[string]string {
	put := func(digest string) {
		data[catalog.IndexKey] = ownDigest.ReplaceAllString(data[catalog.IndexKey], `{"digest":"`+digest+`",`)
	}
	put(canonical.BlankDigest)
	put(canonical.HashConfigMap(data, nil))
	return data
}

func ExampleCatalog_CheckCall() {
	c, _ := catalog.FromConfigMap(data("get_order"), nil)
	fmt.Println(c.CheckCall("get_order", http.Header{"Mcp-Param-S": {"eu"}}, []byte(`{"s":"eu"}`)))
	fmt.Println(c.CheckCall("get_order", http.Header{"Mcp-Param-S": {"eu"}}, []byte(`{"s":"us"}`)))
	fmt.Println(c.CheckCall("delete_order", nil, nil))
	// Output:
	// <nil>
	// header mismatch: Mcp-Param-S does not match its argument
	// tool is not admitted: "delete_order"
}

func TestAdmitsDefinition(t *testing.T) {
	c, err := catalog.FromConfigMap(data("a"), nil)
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]bool{
		`{ "name":"a", "inputSchema":{"type":"object","maximum":9007199254740993.0}}`:           true,
		`{"name":"a","inputSchema":{"type":"object","maximum":9007199254740992}}`:               false,
		`{"name":"b","name":"a","inputSchema":{"type":"object","maximum":9007199254740993}}`:    false,
		`{"name":"a","title":"new","inputSchema":{"type":"object","maximum":9007199254740993}}`: false,
	} {
		if c.AdmitsDefinition("a", []byte(text)) != want {
			t.Errorf("%s: want %t", text, want)
		}
	}
}

func TestUnreadableCatalogDenies(t *testing.T) {
	for name, edit := range map[string]func(map[string]string){
		"missing": func(d map[string]string) { clear(d) },
		"cut":     func(d map[string]string) { d["catalog.json"] = d["catalog.json"][:40] },
		"later format": func(d map[string]string) {
			d["catalog.json"] = strings.Replace(d["catalog.json"], `"format":1`, `"format":2`, 1)
			sealed(d)
		},
		"path as key": func(d map[string]string) {
			d["catalog.json"] = strings.Replace(d["catalog.json"], `"tools.json"`, `"../x"`, 1)
			sealed(d)
		},
		"definitions missing": func(d map[string]string) { delete(d, "tools.json") },
		"definitions of another": func(d map[string]string) {
			d["tools.json"] = data("b")["tools.json"]
			sealed(d)
		},
		"an entry renamed": func(d map[string]string) {
			d["catalog.json"] = strings.Replace(d["catalog.json"], `"name":"a"`, `"name":"b"`, 1)
		},
		"a key left out": func(d map[string]string) { delete(d, "future.json") },
	} {
		broken := data("a")
		edit(broken)
		c, err := catalog.FromConfigMap(broken, nil)
		_, defined := c.Definition("a")
		if err == nil || c.Admits("a") || defined || c.AdmitsDefinition("a", []byte(definition("a"))) ||
			!errors.Is(c.CheckCall("a", nil, nil), catalog.ErrNotAdmitted) {
			t.Errorf("%s: not denied (%v)", name, err)
		}
	}
}

func TestCheckCall(t *testing.T) {
	c, _ := catalog.FromConfigMap(data("a"), nil)
	for _, test := range []struct {
		arguments, headers string
		ok                 bool
	}{
		{``, "", true},
		{` null `, "", true},
		{`{"s":null,"in":null}`, "Other: x", true},
		{`{"s":"x","n":-7,"in":{"b":true}}`, "s: x|N: -7|B: true", true},
		{`{"s":""}`, "S: ", true},
		{`{"s":"Hello, 世界"}`, "S: =?base64?SGVsbG8sIOS4lueVjA==?=", true},
		{`{"s":"=?base64?literal?="}`, "S: =?base64?PT9iYXNlNjQ/bGl0ZXJhbD89?=", true},
		{`{"s":"=?BASE64?eA==?="}`, "S: =?BASE64?eA==?=", true},
		{`{"n":42.0}`, "N: 42", true},
		{`{"n":4.2e1}`, "N: 42.0", true},
		{`{"n":9007199254740991}`, "N: 9007199254740991", true},

		{`"{\"s\":\"x\"}"`, "", false},
		{` [{"s":"x"}]`, "", false},
		{`{"in":"{\"b\":true}"}`, "", false},
		{`{"in":[{"b":true}]}`, "", false},
		{`{"n":1e` + strings.Repeat("0", 100) + `}`, "N: 1", false},
		{`{"n":1}`, "N: 1." + strings.Repeat("0", 100), false},
		{`{"s":"x"}`, "", false},
		{`{"s":"x"}`, "S: X", false},
		{`{}`, "S: x", false},
		{`{"s":null}`, "S: null", false},
		{`{"s":"x"}`, "S: x|S: x", false},
		{`{"s":"é"}`, "S: é", false},
		{`{"s":"=?base64?eA==?="}`, "S: =?base64?eA==?=", false},
		{`{"s":"x"}`, "S: =?base64?eA?=", false},
		{`{"s":"y","s":"x"}`, "S: x", false},
		{`{"s":"x","S":"y"}`, "S: x", false},
		{`{"In":{"b":true}}`, "", false},
		{`{"s":["x"]}`, "S: x", false},
		{`{"n":"42"}`, "N: 42", false},
		{`{"n":42}`, "N: 0x2A", false},
		{`{"n":1.5}`, "N: 1.5", false},
		{`{"n":9007199254740993}`, "N: 9007199254740993", false},
		{`{"in":{"b":true}}`, "B: True", false},
	} {
		header := http.Header{}
		for line := range strings.SplitSeq(test.headers, "|") {
			name, value, _ := strings.Cut(line, ": ")
			header.Add("Mcp-Param-"+name, value)
		}
		if err := c.CheckCall("a", header, []byte(test.arguments)); test.ok && err != nil ||
			!test.ok && !errors.Is(err, catalog.ErrHeaderMismatch) {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}

func TestEncodeHeaderValue(t *testing.T) {
	for text, want := range map[string]string{
		"us-west1": "us-west1", "\tpadded": "=?base64?CXBhZGRlZA==?=", "line1\nline2": "=?base64?bGluZTEKbGluZTI=?=",
		"=?base64?literal?=": "=?base64?PT9iYXNlNjQ/bGl0ZXJhbD89?=",
	} {
		if back, ok := catalog.DecodeHeaderValue(want); catalog.EncodeHeaderValue(text) != want || back != text || !ok {
			t.Errorf("%q: got %s", text, catalog.EncodeHeaderValue(text))
		}
	}
}

func TestACallMayFollowAnyDefinitionAndContradictNone(t *testing.T) {
	other := strings.Replace(definition("a"), "object", "other", 1)
	digest, _ := catalog.Digest([]byte(other))
	c, err := catalog.FromConfigMap(dataWith("a", `"approved":["`+canonical.Digest([]byte("{}"))+`"],`+
		`"alternatives":[{"digest":"`+digest+`","headers":[{"name":"S","path":["moved"],"type":"string"},`+
		`{"name":"N","path":["n"],"type":"string"},{"name":"New","path":["new"],"type":"string"}]},`+
		`{"digest":"","headers":[{"name":"S","path":["S"],"type":"string"},`+
		`{"name":"B","path":["In","B"],"type":"boolean"},{"name":"New","path":["new","inner"],"type":"string"}]}],`), nil)
	if err != nil || !c.AdmitsDefinition("a", []byte(other)) || c.AdmitsDefinition("a", []byte("{}")) {
		t.Fatalf("an alternative must be admitted, and an unchecked approval must not: %v", err)
	}
	for _, call := range []struct {
		arguments string
		header    http.Header
		ok        bool
	}{
		{`{"s":"x","new":"y"}`, http.Header{"Mcp-Param-S": {"x"}}, true},
		{`{"moved":"x","new":"y"}`, http.Header{"Mcp-Param-S": {"x"}, "Mcp-Param-New": {"y"}}, true},
		{`{"n":1}`, http.Header{"Mcp-Param-N": {"1"}}, true},
		{`{"n":"1"}`, http.Header{"Mcp-Param-N": {"1"}}, true},
		{`{"s":"x","moved":"y"}`, http.Header{"Mcp-Param-S": {"x"}}, false},
		{`{"new":"y"}`, http.Header{"Mcp-Param-New": {"z"}}, false},
		{`{}`, http.Header{"Mcp-Param-New": {"z"}}, false},
		{`{"s":"x","new":"y"}`, http.Header{}, false},
		{`{"In":{"B":true}}`, http.Header{"Mcp-Param-B": {"true"}}, true},
		{`{"In":{"B":true,"b":false}}`, http.Header{"Mcp-Param-B": {"true"}}, false},
		{`{"new":{"inner":"y"}}`, http.Header{"Mcp-Param-New": {"y"}}, true},
		{`{"new":{"inner":"z"}}`, http.Header{"Mcp-Param-New": {"y"}}, false},
		{`{"S":"x"}`, http.Header{"Mcp-Param-S": {"x"}}, true},
		{`{"S":"x","s":"y"}`, http.Header{"Mcp-Param-S": {"x"}}, false},
		{`{"in":"a string in the other releases"}`, http.Header{}, true},
		{`{"in":"{\"b\":false}"}`, http.Header{"Mcp-Param-B": {"true"}}, false},
	} {
		if err := c.CheckCall("a", call.header, []byte(call.arguments)); (err == nil) != call.ok {
			t.Errorf("%+v: got %v", call, err)
		}
	}
}

func TestAFolderMayHoldOtherFiles(t *testing.T) {
	dir, files := t.TempDir(), data("a")
	files["ca.crt"], files["catalog.json.bak"] = "", ""
	if err := kubelet.Project(dir, files, nil); err != nil {
		t.Fatal(err)
	}
	if c, err := catalog.FromDir(dir); !c.Admits("a") {
		t.Error(err)
	}
}

func TestWatchFollowsTheKubelet(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		reports := make(chan error, 100)
		watcher := catalog.Watch(t.Context(), dir, func(_ *catalog.Catalog, err error) { reports <- err })
		expect := func(change error, admitted string) {
			t.Helper()
			time.Sleep(time.Minute)
			synctest.Wait() // a poll is due at this very moment, and would see half of the next change
			c := watcher.Catalog()
			if change != nil || c.Admits("a") != (admitted == "a") || c.Admits("b") != (admitted == "b") ||
				len(reports) != 1 || (<-reports == nil) != (admitted != "") {
				t.Fatalf("want %q, got %v (%v)", admitted, c.Index(), change)
			}
		}
		expect(nil, "")
		expect(kubelet.Project(dir, data("a"), nil), "a")
		expect(kubelet.Project(dir, data("b"), nil), "b")
		expect(kubelet.Project(dir, map[string]string{"catalog.json": "{"}, nil), "")
		expect(kubelet.Project(dir, data("a"), nil), "a")
		expect(os.Remove(filepath.Join(dir, "..data")), "")
	})
}

func TestReadNeverMixesVersions(t *testing.T) {
	dir := t.TempDir()
	if err := kubelet.Project(dir, data("first"), nil); err != nil {
		t.Fatal(err)
	}
	swapping, done := context.WithCancelCause(t.Context())
	go func() {
		var err error
		for i := 0; i < 200 && err == nil; i++ {
			err = kubelet.Project(dir, data(fmt.Sprint("v", i)), nil)
		}
		done(err)
	}()
	var failed error
	for swapping.Err() == nil && failed == nil {
		_, failed = catalog.FromDir(dir)
	}
	if <-swapping.Done(); failed != nil || !errors.Is(context.Cause(swapping), context.Canceled) {
		t.Errorf("reading: %v; swapping: %v", failed, context.Cause(swapping))
	}
}

func TestNoKubernetesImports(t *testing.T) {
	if deps, err := exec.Command("go", "list", "-deps", ".").Output(); err != nil ||
		strings.Contains(string(deps), "k8s.io") {
		t.Errorf("%v\n%s", err, deps)
	}
}
