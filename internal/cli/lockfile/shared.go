package lockfile

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpadmit/mcpadmit/internal/admission/rule"
	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

// object is JSON that is truly open: a definition may have any member.
type object = map[string]any

// holdersIn returns the objects of a tool whose members may be shared, by their places.
func holdersIn(tool any) map[jsontext.Pointer]object {
	holders := map[jsontext.Pointer]object{}
	members, _ := tool.(object)
	for _, member := range []string{"inputSchema", "outputSchema"} {
		schema, _ := members[member].(object)
		for _, keyword := range []string{"$defs", "definitions"} {
			if holder, isObject := schema[keyword].(object); isObject {
				holders[jsontext.Pointer("").AppendToken(member).AppendToken(keyword)] = holder
			}
		}
	}
	return holders
}

// share moves to Shared the most common schema at each place, if several tools have it.
// A place is its key, so that a change of the schema changes no line of those tools.
func (s *storedLock) share() {
	tools, users := map[string]any{}, map[jsontext.Pointer]map[string][]string{}
	for name, tool := range s.Tools {
		if !bytes.Contains(tool.Definition, []byte(`"$defs"`)) &&
			!bytes.Contains(tool.Definition, []byte(`"definitions"`)) {
			continue
		}
		tools[name], _ = canonical.Parse(tool.Definition) // it is a canonical form
		for at, holder := range holdersIn(tools[name]) {
			for key, schema := range holder {
				place, form := at.AppendToken(key), string(canonical.Append(nil, schema))
				if users[place] == nil {
					users[place] = map[string][]string{}
				}
				users[place][form] = append(users[place][form], name)
			}
		}
	}

	s.Shared = map[string]jsontext.Value{}
	for _, place := range slices.Sorted(maps.Keys(users)) {
		byForm := users[place]
		form := slices.MaxFunc(slices.Sorted(maps.Keys(byForm)),
			func(a, b string) int { return len(byForm[a]) - len(byForm[b]) })
		if len(byForm[form]) < 2 {
			continue
		}
		s.Format, s.Shared[string(place)] = format, jsontext.Value(form)
		for _, name := range byForm[form] {
			delete(holdersIn(tools[name])[place.Parent()], place.LastToken())
			tool := s.Tools[name]
			tool.Shares = append(tool.Shares, string(place))
			s.Tools[name] = tool
		}
	}
	for name, parsed := range tools {
		tool := s.Tools[name]
		tool.Definition = canonical.Append(nil, parsed)
		s.Tools[name] = tool
	}
}

// maxUnsharedBytes is several times the limit of a listing.
const maxUnsharedBytes = 256 << 20

// unshare makes each definition whole again. It refuses text that no digest covers, which could mislead a reviewer.
func (s *storedLock) unshare() error {
	unused, size := maps.Clone(s.Shared), 0
	for _, name := range slices.Sorted(maps.Keys(s.Tools)) {
		tool := s.Tools[name]
		if len(tool.Shares) == 0 {
			continue
		}
		parsed, _ := canonical.Parse(tool.Definition) // one that is not JSON has no holders
		holders := holdersIn(parsed)
		for _, place := range tool.Shares {
			holder, key := holders[jsontext.Pointer(place).Parent()], jsontext.Pointer(place).LastToken()
			schema, err := canonical.Parse(s.Shared[place])
			_, isTaken := holder[key]
			if size += len(s.Shared[place]); err != nil || holder == nil || isTaken || size > maxUnsharedBytes {
				return fmt.Errorf("%s cannot have the shared member %s", rule.Quote(name), safetext.Quote(place))
			}
			holder[key] = schema
			delete(unused, place)
		}
		tool.Definition = canonical.Append(nil, parsed)
		s.Tools[name] = tool
	}
	if len(unused) > 0 {
		return errors.New("it has a shared member that no tool uses")
	}
	return nil
}
