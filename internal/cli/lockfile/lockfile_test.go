package lockfile

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
	"github.com/mcpadmit/mcpadmit/internal/safetext"
)

func version(t testing.TB, name, text string) Version {
	quotedName, _ := json.Marshal(name)
	quoted, _ := json.Marshal(text)
	definition, err := canonical.Form(fmt.Appendf(nil,
		`{"name":%s,"description":%s,"x":{%[2]s:[1e400,9007199254740993,{},[]]}}`, quotedName, quoted))
	if err != nil {
		t.Fatal(err)
	}
	return Version{canonical.Digest(definition), definition}
}

func FuzzAnyTextReadsBack(f *testing.F) {
	for _, text := range []string{
		"One. Two.  Three. ", "Args:\n    id: the ID\n\n", `C:\new. \`, `He said. "Go." `,
		"a\u200b\u202e\U000E0041\x1b\r\n", "approvedEarlier", "句。句", "\\\n",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			return
		}
		lock := &Lock{Manifest: "orders.yaml"}
		for _, name := range []string{text, "~last"} {
			lock.Put(name, Version{Digest: "sha256:old"})
			for _, suffix := range []string{"1", "2", ""} {
				lock.Put(name, version(t, name, text+suffix))
			}
		}
		file, err := lock.Encode()
		if err != nil || safetext.EscapeJSON(string(file)) != string(file) {
			t.Fatalf("%v:\n%q", err, file)
		}
		if read, err := Decode(file); err != nil || !reflect.DeepEqual(read, lock) {
			t.Fatalf("%v:\n%s", err, file)
		}
	})
}

// What users have committed must open in every later release. Never regenerate this file; add another.
func TestFormat1OpensAndEditsDoNot(t *testing.T) {
	file, err := os.ReadFile("testdata/format-1.lock")
	if err != nil {
		t.Fatal(err)
	}
	if lock, err := Decode(file); err != nil || len(lock.Tools["get"]) != 2 || lock.Namespace != "shop" {
		t.Fatalf("got %+v, %v", lock, err)
	}
	for _, edit := range []struct{ from, to, want string }{
		{"It also mails", "It never mails", "edited by hand"},
		{"It changes nothing", "It changes all", "edited by hand"},
		{`"get": {`, `"put": {`, "edited by hand"},
		{`\u00a0`, "\u00a0", "invisible"},
		{`"name": "ping"`, `"name": "ping", "name": "ping"`, "duplicate"},
		{`"tools": {`, `"note": "harmless", "tools": {`, "unknown"},
		{`"format": 1`, `"format": 3`, "format 3"},
		{`"tools": {`, "<<<<<<< HEAD\n", "not a lock file"},
	} {
		if _, err := Decode([]byte(strings.Replace(string(file), edit.from, edit.to, 1))); err == nil ||
			!strings.Contains(err.Error(), edit.want) {
			t.Errorf("%q: got %v, want %q", edit.to, err, edit.want)
		}
	}
}
