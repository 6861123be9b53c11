package rule

import "testing"

func TestFirstDifference(t *testing.T) {
	tool := func(schema string) []byte { return []byte(`{"inputSchema":` + schema + `,"name":"a"}`) }
	for _, c := range []struct{ a, b, want string }{
		{`{"required":["a","b"]}`, `{"required":["b","a"]}`, "none"},
		{`{"anyOf":[{"type":["null","string"]}]}`, `{"anyOf":[{"type":["string","null"]}]}`, "none"},
		{`{"properties":{"default":{"enum":[1,"1",{}]}}}`, `{"properties":{"default":{"enum":[{},1,"1"]}}}`, "none"},
		{`{"enum":[1]}`, `{"enum":["1"]}`, "/inputSchema/enum"},
		{`{"required":["a","b"]}`, `{"required":["a"]}`, "/inputSchema/required"},
		{`{"default":{"type":[1,2]}}`, `{"default":{"type":[2,1]}}`, "/inputSchema/default/type"},
		{`{"enum":[[1,2]]}`, `{"enum":[[2,1]]}`, "/inputSchema/enum"},
		{`{"prefixItems":[{},true]}`, `{"prefixItems":[true,{}]}`, "/inputSchema/prefixItems"},
		{`{}`, `{"a/b":null}`, "/inputSchema/a~1b"},
	} {
		got, differ := FirstDifference(tool(c.a), tool(c.b))
		if !differ {
			got = "none"
		}
		if got != c.want {
			t.Errorf("%s and %s: got %s, want %s", c.a, c.b, got, c.want)
		}
	}
}
