package lockfile

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/mcpadmit/mcpadmit/internal/canonical"
)

// sharing returns a lock of 24 tools. The first has a definition of its own under the shared name.
func sharing(t *testing.T, description string) (*Lock, string) {
	t.Helper()
	lock := &Lock{}
	for i := range 24 {
		own := description
		if i == 0 {
			own = "Its own."
		}
		definition := fmt.Appendf(nil,
			`{"inputSchema":{"$defs":{"a/b":true,"page":{"description":%q}},"type":"object"},"name":"t%d"}`, own, i)
		lock.Put(fmt.Sprint("t", i), Version{canonical.Digest(definition), definition})
	}
	text, err := lock.Encode()
	if err != nil {
		t.Fatal(err)
	}
	return lock, string(text)
}

func TestSharedDefinitionsStandOnce(t *testing.T) {
	lock, text := sharing(t, "A page. It has blocks.")
	const shares = `      "shares": ["/inputSchema/$defs/a~1b", "/inputSchema/$defs/page"],` + "\n"
	if strings.Count(text, "It has blocks") != 1 || strings.Count(text, shares) != 23 ||
		!strings.Contains(text, "Its own") {
		t.Errorf("got:\n%s", text)
	}
	if read, err := Decode([]byte(text)); err != nil || !reflect.DeepEqual(read, lock) {
		t.Errorf("got %+v, %v", read, err)
	}
	for _, edit := range [][2]string{
		{"It has blocks", "It has none"},
		{`"shared": {`, `"shared": {"/inputSchema/$defs/note": "Reviewed.",`},
		{`"$defs": {}`, `"$defs": {"page": "Harmless."}`},
	} {
		_, err := Decode([]byte(strings.Replace(text, edit[0], edit[1], 1)))
		if !strings.Contains(fmt.Sprint(err), "by hand") {
			t.Errorf("%s: got %v", edit[1], err)
		}
	}
}
