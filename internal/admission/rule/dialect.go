package rule

import (
	"regexp"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

type dialect struct {
	name       string
	version    int
	idKeyword  string
	metaschema func() *jsonschema.Schema
}

var (
	defaultDialect = newDialect("2020-12", 2020, "$id", jsonschema.Draft2020)
	dialects       = map[string]*dialect{
		"json-schema.org/draft-04/schema":      newDialect("draft-04", 4, "id", jsonschema.Draft4),
		"json-schema.org/draft-06/schema":      newDialect("draft-06", 6, "$id", jsonschema.Draft6),
		"json-schema.org/draft-07/schema":      newDialect("draft-07", 7, "$id", jsonschema.Draft7),
		"json-schema.org/draft/2019-09/schema": newDialect("2019-09", 2019, "$id", jsonschema.Draft2019),
		"json-schema.org/draft/2020-12/schema": defaultDialect,
		"json-schema.org/schema":               defaultDialect,
	}
)

func dialectOf(uri string) *dialect {
	_, location, _ := strings.Cut(strings.TrimSuffix(uri, "#"), "://")
	return dialects[location]
}

func newDialect(name string, version int, idKeyword string, draft *jsonschema.Draft) *dialect {
	return &dialect{
		name: name, version: version, idKeyword: idKeyword, metaschema: sync.OnceValue(func() *jsonschema.Schema {
			compiler := jsonschema.NewCompiler()
			compiler.UseLoader(nil)
			// References and patterns have their own checks, which accept what JavaScript clients accept.
			for _, format := range []string{"uri", "uri-reference", "uriref"} {
				compiler.RegisterFormat(&jsonschema.Format{Name: format, Validate: func(any) error { return nil }})
			}
			engine := &metaschemaRegexps{}
			compiler.UseRegexpEngine(engine.compile)
			metaschema := compiler.MustCompile(draft.String())
			engine.compiled = true
			return metaschema
		})}
}

// metaschemaRegexps compiles the metaschema's own patterns, then lets every "regex" format pass.
type metaschemaRegexps struct{ compiled bool }

func (m *metaschemaRegexps) compile(pattern string) (jsonschema.Regexp, error) {
	if m.compiled {
		return nil, nil
	}
	return regexp.Compile(pattern)
}
