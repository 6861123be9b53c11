package jsonscan

import (
	"bytes"
	"testing"
)

func TestElementsAreCutByTheirBracketsAlone(t *testing.T) {
	for array, want := range map[string]string{
		` [ ] `: ``,
		`[1, "a\"]" ,{"b":[NaN,],'c':"d` + "\n" + `"},null]`: `1|"a\"]"|{"b":[NaN,],'c':"d` + "\n" + `"}|null`,
		`[{"a":"say "hi""},{}]`:                              `{"a":"say "hi""}|{}`,
	} {
		elements, isWhole := Elements([]byte(array), 10)
		if got := string(bytes.Join(elements, []byte("|"))); !isWhole || got != want {
			t.Errorf("%s gave %s and %t", array, got, isWhole)
		}
	}
	for _, array := range []string{``, `]`, `{}`, `[`, `[1`, `[1,]`, `[,1]`, `[1 2]`, `[{]`, `["]`, `[1}`, `[]x`, `[1,2,3]`} {
		if _, isWhole := Elements([]byte(array), 2); isWhole {
			t.Errorf("%s passes for whole", array)
		}
	}
}

func TestMembersAreFoundUpToTheFirstBrokenPlace(t *testing.T) {
	for _, c := range []struct {
		object, want string
		isWhole      bool
	}{
		{`{}`, ``, true},
		{`{"b":{"a":1}, "a" : 2, "\u0061":[3]}`, `[3]`, true},
		{`{"b":Infinity,"a":"x"}`, `"x"`, true},
		{`{"a":"x","b":{"c":"cut sh`, `"x"`, false},
		{`{"a":12`, `12`, false},
		{`{a:1}`, ``, false},
		{`{"a"}`, ``, false},
		{`{"a":}`, ``, false},
	} {
		found, isWhole := Members([]byte(c.object), "a")
		if string(found["a"]) != c.want || isWhole != c.isWhole || len(found) > 1 {
			t.Errorf("%s gave %q and %t", c.object, found, isWhole)
		}
	}
}
