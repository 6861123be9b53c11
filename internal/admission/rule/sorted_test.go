package rule

import "testing"

// Users commit digests of this form.
func TestTheSortedFormStaysAsItIs(t *testing.T) {
	const listed = `{"name":"t","_meta":{"required":["b","a"]},"outputSchema":{"type":["object","array"]},"inputSchema":{
		"required":["b","a"],"default":{"enum":[2,1]},"anyOf":[{"enum":[true,"é",10,9,{"type":[2,1]}]},{}],
		"properties":{"enum":{"type":["string","null"]}}}}`
	const want = `{"_meta":{"required":["b","a"]},"inputSchema":{"anyOf":[{"enum":["é",10,9,true,{"type":[2,1]}]},{}],` +
		`"default":{"enum":[2,1]},"properties":{"enum":{"type":["null","string"]}},"required":["a","b"]},"name":"t",` +
		`"outputSchema":{"type":["array","object"]}}`
	if got := string(Sorted([]byte(listed))); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
