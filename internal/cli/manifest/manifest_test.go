package manifest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/api/v1alpha1"
)

const head = "apiVersion: mcpadmit.dev/v1alpha1\nkind: MCPBackend\nmetadata: {name: orders}\nspec:\n"

func TestRead(t *testing.T) {
	one, other := head+"  url: http://a\n",
		strings.Replace(head, "orders", "jobs, namespace: ops", 1)+"  url: http://b\n"
	for text, name := range map[string]string{
		"---\n# nothing\n---\nkind: Secret\n---\n" + one + "---\n": "",
		strings.ReplaceAll(one, "\n", "\r\n"):                      "",
		other + "---\n" + one:                                      "shop/orders",
		`{"kind":"List","items":[{"apiVersion":"mcpadmit.dev/v1alpha1","kind":"MCPBackend",` +
			`"spec":{"url":"http://a"}}]}`: "",
	} {
		if backend, err := Read([]byte(text), name); err != nil || backend.Spec.URL != "http://a" {
			t.Errorf("%q: got %v, %v", text, backend, err)
		}
	}
	for text, want := range map[string]string{
		"":                                "no MCPBackend",
		one + "---\n" + other:             "orders, ops/jobs",
		one + "  tools: {Exclude: [a]}\n": `unknown field "spec.tools.Exclude"`,
		one + "  url: http://b\n":         "already",
		one + "  tools: {include: []}\n":  "must not be empty",
		one + "  interval: soon\n":        "soon",
		one + "\ttools: {}\n":             "line",
		one + "  rules: [{name: MalformedTool, action: Warn}]\n": "locked",
		one + "  rules: [{name: InvalidSchema, action: warn}]\n": "Exclude, Warn or Ignore",
	} {
		if _, err := Read([]byte(text), ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestApproveEditsOnlyWhatItMust(t *testing.T) {
	for name, c := range map[string]struct{ before, after string }{
		"no approval": {
			"  url: http://a  # where\n\n  rules:\n  - name: InvalidSchema\n\n    action: Warn\n\n# the end\n",
			"  url: http://a  # where\n\n  rules:\n  - name: InvalidSchema\n\n    action: Warn\n  approval:\n" +
				"    digests:\n      get:\n        - \"NEW\"\n\n# the end\n",
		},
		"block list": {
			"    approval:\n        digests:\n            # reviewed\n            get:\n            - OLD # v1\n" +
				"            # next\n            put: [OLD]\n    url: http://a\n",
			"    approval:\n        digests:\n            # reviewed\n            get:\n            - OLD # v1\n" +
				"            - \"NEW\"\n            # next\n            put: [OLD]\n    url: http://a\n",
		},
		"flow list": {
			"  approval:\n    digests:\n      # above\n      get: [OLD] # beside\n  # below\n  url: http://a\n",
			"  approval:\n    digests:\n      # above\n      get: [OLD, \"NEW\"] # beside\n  # below\n" +
				"  url: http://a\n",
		},
		"flow approval": {
			"  approval: {required: true}\n  url: http://a\n",
			"  approval: {required: true, digests: {get: [\"NEW\"]}}\n  url: http://a\n",
		},
		"empty digests": {
			"  approval:\n    digests: {} # by pull request\n    required: true\n",
			"  approval:\n    digests: # by pull request\n      get:\n        - \"NEW\"\n    required: true\n",
		},
		"null digests": {
			"  approval:\n    digests: # none yet\n  url: http://a\n",
			"  approval:\n    digests: # none yet\n      get:\n        - \"NEW\"\n  url: http://a\n",
		},
		"comment under an empty value": {
			"  approval:\n    digests:\n      get:\n        # - OLD # revoked\n  url: http://a\n",
			"  approval:\n    digests:\n      get:\n        - \"NEW\"\n        # - OLD # revoked\n  url: http://a\n",
		},
		"already there": {"  approval: {digests: {get: [NEW]}}\n", "  approval: {digests: {get: [NEW]}}\n"},
	} {
		for _, newline := range []string{"\n", "\r\n", "\r"} {
			file := func(spec string) string {
				return strings.ReplaceAll("\uFEFF# top\u2028# and more\nkind:   Secret\n---\n"+head+spec+"---\n"+
					strings.Replace(head, "orders", "jobs", 1)+"  url:   'http://b'\n", "\n", newline)
			}
			if got, err := approve([]byte(file(c.before)), "shop", "get", "NEW"); err != nil ||
				string(got) != file(c.after) {
				t.Errorf("%s: got %v\n%s", name, err, got)
			}
		}
	}
}

func TestApproveKeepsAnyNameAsText(t *testing.T) {
	for _, tool := range []string{
		"on", "1", "null", "a: b", "#", "x\n  required: false", "<<", "世界", strings.Repeat("n", 300),
	} {
		text, err := approve([]byte(head+"  url: http://a"), "", tool, "D")
		if err != nil {
			t.Fatalf("%q: %v", tool, err)
		}
		if backend, err := Read(text, ""); err != nil ||
			!slices.Equal(backend.Spec.Approval.Digests[tool], v1alpha1.DigestList{"D"}) {
			t.Errorf("%q: got %v\n%s", tool, err, text)
		}
	}
}

func FuzzApprove(f *testing.F) {
	for _, spec := range []string{
		"  url: |+\n    a\n\n", "  approval:\r    digests: {}\n", "  ? approval\n  : {}\n",
		"  approval:\n    digests:\n      get: [\n  a ]\n", "",
	} {
		f.Add(head + spec)
	}
	f.Fuzz(func(t *testing.T, text string) {
		once, err := approve([]byte(text), "", "get", "NEW")
		if err != nil {
			return
		}
		if twice, err := approve(once, "", "get", "NEW"); err != nil || string(twice) != string(once) {
			t.Fatalf("%q, then %q (%v)", once, twice, err)
		}
	})
}

func TestApproveRefuses(t *testing.T) {
	for text, want := range map[string]string{
		head + "  approval: &shared\n    required: true\n":                                  "anchor",
		head + "  approval: {required: {{ .Values.on }} }\n":                                "by hand",
		head + "  <<: {approval: {required: true}}\n":                                       "merge key",
		`{"kind":"MCPBackend","metadata":{"name":"orders"}}`:                                "JSON",
		strings.Replace(head, "orders", "orders, namespace: other", 1):                      "only other/orders",
		head + fmt.Sprintf("  approval: {digests: {get: [a%s]}}", strings.Repeat(",a", 15)): "limit",
	} {
		if _, err := approve([]byte(text), "shop", "get", "NEW"); err == nil ||
			!strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestApproveLeavesOtherObjectsAlone(t *testing.T) {
	const other = "---\nkind: ConfigMap\ndata:\n  script: |\n    no line break follows"
	got, err := approve([]byte(head+"  url: http://a\n"+other), "", "get", "NEW")
	if err != nil || !strings.HasSuffix(string(got), `- "NEW"`+"\n"+other) {
		t.Errorf("got %v\n%s", err, got)
	}

	const list = "kind: List\nitems:\n- &shared\n  kind: MCPBackend\n  metadata: {name: orders}\n  spec:\n" +
		"    url: http://a\n"
	if _, err := approve([]byte(list), "", "get", "NEW"); err != nil {
		t.Errorf("an anchor that nothing uses: %v", err)
	}
	for text, want := range map[string]string{
		list + "- <<: *shared\n  metadata: {name: jobs}\n": "another object",
		head + "  url: |\n    no line break follows":       "by hand",
	} {
		if _, err := approve([]byte(text), "", "get", "NEW"); err == nil ||
			!strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
