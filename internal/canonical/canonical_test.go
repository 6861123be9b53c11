package canonical

import (
	"bytes"
	"encoding/json"
	"math"
	"math/rand/v2"
	"reflect"
	"strconv"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

// Users commit digests. These vectors must never change.
func TestStoredDigests(t *testing.T) {
	for _, vector := range []struct{ input, form, digest string }{
		{
			`{ "name": "a", "inputSchema": { "type": "object" } }`, `{"inputSchema":{"type":"object"},"name":"a"}`,
			"sha256:60d4353e9a5499b483d09f13d9e28060e70f34edf787bb7040ba30bd390f85af",
		},
		{
			`{"b":[1.0,1e2,-0,0.000001,1e-7,1e21],"a":"\u00e9\/\u001f<"}`,
			`{"a":"é/\u001f<","b":[1,100,0,0.000001,1e-7,1e+21]}`,
			"sha256:6a5ddb854dd8bf349f4c1b91ad92268253aea87eccd7c8a162fdf34b4dadc273",
		},
		{
			`[9007199254740993,9223372036854775807,0.10000000000000000001]`,
			`[9007199254740993,9223372036854775807,0.10000000000000000001]`,
			"sha256:7076a8cf116591c464622a567f0baad58aa48508b0d708201cedd618b63929e8",
		},
		{
			`{"\ufb33":1,"\ud83d\ude00":2,"z":3}`, "{\"z\":3,\"\U0001F600\":2,\"\ufb33\":1}",
			"sha256:a34fd6e2e19777fb7f019bb3676127d2706e5a10fcf64d15f890127258c3a94a",
		},
	} {
		form, err := Form([]byte(vector.input))
		if err != nil || string(form) != vector.form || Digest(form) != vector.digest {
			t.Errorf("%s: got %s, %s, %v; want %s, %s", vector.input, form, Digest(form), err,
				vector.form, vector.digest)
		}
	}
}

func TestNumbersAreExact(t *testing.T) {
	for literal, want := range map[string]string{
		"1.0": "1", "10E-1": "1", "-0.0e5": "0", "0.05": "0.05", "123.4500": "123.45", "-12e+2": "-1200",
		"100000000000000000000": "100000000000000000000", "1234567890123456789012": "1.234567890123456789012e+21",
		"1e400": "1e+400", "12e99999999999999999999": "1.2e+100000000000000000000", "0.00000012": "1.2e-7",
	} {
		if got := Number(literal); got != want {
			t.Errorf("%s: got %s, want %s", literal, got, want)
		}
	}
}

func TestDoublesAgreeWithRFC8785(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 5000 {
		double := math.Float64frombits(random.Uint64())
		if i%2 == 0 {
			double = random.NormFloat64() * math.Pow10(random.IntN(40)-15)
		}
		if math.IsNaN(double) || math.IsInf(double, 0) {
			continue
		}
		literal := strconv.FormatFloat(double, 'e', -1, 64)
		want := jsontext.Value(literal)
		if err := want.Canonicalize(); err != nil || Number(literal) != string(want) {
			t.Fatalf("%s: got %s, want %s (%v)", literal, Number(literal), want, err)
		}
	}
}

func TestAmbiguousJSONHasNoForm(t *testing.T) {
	for _, input := range []string{`{"a":1,"\u0061":2}`, "\"\xff\"", `"\ud800"`, `{} {}`, `[1,`, ``} {
		if form, err := Form([]byte(input)); err == nil {
			t.Errorf("%q: got %s", input, form)
		}
	}
}

func FuzzForm(f *testing.F) {
	for _, seed := range []string{
		`{"b":1.50,"a":[true,null,"\u2028"]}`, `-0.0e-0`, `1E+400`, `{"":{"":[]}}`, `"\ud83d\ude00"`, `{"a":1,"a":2}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		form, err := Form(input)
		if valid := jsontext.Value(input).IsValid(); valid != (err == nil) {
			t.Fatalf("valid is %t, but the error is %v", valid, err)
		}
		if err != nil {
			return
		}
		if again, err := Form(form); err != nil || !bytes.Equal(again, form) {
			t.Fatalf("%s became %s (%v)", form, again, err)
		}
		var before, after any
		if json.Unmarshal(input, &before) == nil &&
			(json.Unmarshal(form, &after) != nil || !reflect.DeepEqual(before, after)) {
			t.Fatalf("%s has another value than %s", form, input)
		}
	})
}
