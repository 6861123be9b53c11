package canonical

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

func TestBorrowMeasuresEachDocumentAfresh(t *testing.T) {
	for _, c := range []struct {
		form    string
		levels  int
		numbers []json.Number
	}{
		{`{"a":[{"b":1},[]],"c":2.5}`, 3, []json.Number{"1", "2.5"}},
		{`{"d":{}}`, 2, nil},
		{`"e"`, 0, nil},
	} {
		document, err := Borrow([]byte(c.form))
		form := string(Append(nil, document.Value))
		if err != nil || form != c.form || document.Levels != c.levels || !slices.Equal(document.Numbers, c.numbers) {
			t.Errorf("%s: got %s, %d levels, %v, %v", c.form, form, document.Levels, document.Numbers, err)
		}
		document.Release()
	}
}

func TestParsedValueIsNeverReused(t *testing.T) {
	const form = `{"a":{"b":"c"}}`
	raw := []byte(form)
	kept, _ := Parse(raw)
	clear(raw)
	if _, err := Form([]byte(`{"x":{"y":"z"}}`)); err != nil {
		t.Fatal(err)
	}
	if got := Append(nil, kept); string(got) != form {
		t.Errorf("got %s", got)
	}
}

func TestEveryByteIsQuotedAsTheLibraryDoes(t *testing.T) {
	for b := range 256 {
		text := string([]byte{'a', byte(b)})
		want, _ := jsontext.AppendQuote(nil, text)
		if got := Append(nil, text); string(got) != string(want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
